from pathlib import Path

import setuptools


def NpuExtension(name, sources, *args, **kwargs):  # noqa: N802
    """The real one also adds the headers and libraries of torch and torch_npu."""
    assert any(folder.endswith("third_party/acl/inc") for folder in kwargs["include_dirs"])
    assert all(Path(source).is_file() for source in sources)
    return setuptools.Extension(name, sources, *args, language="c++", **kwargs)
