"""AscendC: a project from msopgen, its installer, and the binding to torch."""

import importlib.util
import json
import os
import re
import shutil
import sys
from contextlib import suppress
from pathlib import Path

import torch

from farm.devices import npu_smi
from farm.errors import FarmError
from farm.execution.building import tools
from farm.execution.building.failures import Stopped, complaint, demand
from farm.formats.custom.toolchains.base import Toolchain
from farm.outcome import Status

_PROJECT = "farm_project"
_VENDOR = Path("vendors/customize")
_KERNELS = _VENDOR / "op_api/lib/libcust_opapi.so"
_SOURCE_FOLDERS = ("op_host", "op_kernel")

_SETUP = """\
from pathlib import Path

import torch_npu
from setuptools import setup
from torch.utils.cpp_extension import BuildExtension
from torch_npu.utils.cpp_extension import NpuExtension

acl = Path(torch_npu.__file__).parent / "include/third_party/acl/inc"
binding = NpuExtension("custom_ops_lib", [{source!r}], include_dirs=[str(acl), *{headers!r}])
builder = BuildExtension.with_options(use_ninja=False)
setup(name="custom_ops", py_modules=[], ext_modules=[binding], cmdclass=dict(build_ext=builder))
"""


class AscendC(Toolchain):
    def versions(self) -> list[str]:
        found = [tools.cann_version(), self._chip(), tools.cmake_version()]
        tools.program("msopgen")
        found.append(tools.version(tools.compiler(None, "c++")))
        extension = importlib.util.find_spec("torch_npu")
        if not (extension and extension.origin):
            raise Stopped(
                Status.ERROR,
                "torch_npu is not installed",
            )
        installed = int(Path(extension.origin).stat().st_mtime)
        python = sys.implementation.cache_tag
        return [*found, f"torch {torch.__version__} for {python}, torch_npu of {installed}"]

    def check(self) -> None:
        finished = self.run([sys.executable, "-c", "import torch, torch_npu"], Path("/"))
        if finished.code != 0:
            cause = complaint(finished.log) or f"Python {finished.ending}"
            raise Stopped(Status.ERROR, f"torch_npu does not load: {cause}", finished.log)

    def generate(self, work: Path) -> list[Path]:
        """The operator's own `build.sh` is never run: CAKE2's deletes other users' libraries."""
        kernels = [work / self.job.project / "op_kernel", work / "op_kernel"]
        kernel = next(filter(Path.is_dir, [*kernels, *work.glob("*/op_kernel")]), None)
        if kernel is None:
            raise Stopped(Status.FAILED, "the operator's folder has no op_kernel/")
        if not (work / f"{self.job.name}.cpp").is_file():
            raise Stopped(Status.FAILED, f"the binding, {self.job.name}.cpp, is missing")
        # msopgen knows `ascend950pr`, but not the runtime's full name, such as `Ascend950PR_9599`.
        unit = "ai_core-" + re.sub(r"^(ascend950[a-z]+)_.*", r"\1", self._chip().lower())
        project = work / _PROJECT
        arguments = ["-i", str(self._prototype(work)), "-c", unit, "-lan", "cpp", "-out", _PROJECT]
        finished = self.run(["msopgen", "gen", *arguments], work)
        parts = [project / name for name in ("build.sh", "CMakeLists.txt", *_SOURCE_FOLDERS)]
        demand(all(map(Path.exists, parts)), "msopgen", "project", finished)
        for name in _SOURCE_FOLDERS:
            _replace_skeleton(project / name, kernel.with_name(name))
        for script in project.rglob("*.sh"):
            script.chmod(0o700)
        _point_at_cann(project / "CMakePresets.json")
        return parts

    def build(self, work: Path) -> list[Path]:
        output = work / _PROJECT / "build_out"
        for stale in (output, work / "vendors", work / "farm_binding"):
            shutil.rmtree(stale, ignore_errors=True)
        finished = self.run(["bash", "build.sh"], output.parent)
        installers = sorted(output.glob("custom_opp_*.run"))
        demand(installers, "build.sh", "installer", finished)
        self._install(installers[0], work)
        demand(any((work / _VENDOR).rglob("*.o")), "build.sh", "compiled kernel", finished)
        return [work / _KERNELS, self._bind(work)]

    def environment(self, work: Path) -> dict[str, str]:
        libraries = [str((work / _KERNELS).parent), os.environ.get("LD_LIBRARY_PATH")]
        return {
            "ASCEND_CUSTOM_OPP_PATH": str(work / _VENDOR),
            "LD_LIBRARY_PATH": os.pathsep.join(filter(None, libraries)),
        }

    def _chip(self) -> str:
        if self.job.chip:
            return self.job.chip
        advice = "to build without a card, name the `chip` in the job"
        try:
            cards = npu_smi.list_cards()
        except FarmError as error:
            raise Stopped(Status.ERROR, f"no NPU: {error}; {advice}") from error
        if not cards:
            raise Stopped(Status.ERROR, f"no NPU: npu-smi lists none; {advice}")
        if cards[0].name == "Ascend910":
            reason = "npu-smi does not tell an A3's model; name the `chip`, such as Ascend910_9391"
            raise Stopped(Status.ERROR, reason)
        return cards[0].name

    def _prototype(self, work: Path) -> Path:
        """Returns the operator's JSON. Where its host code is complete, a bare name is enough."""
        for path in sorted(work.glob("*.json")):
            with suppress(ValueError, LookupError, TypeError):
                if json.loads(path.read_bytes())[0]["op"]:
                    return path
        bare = work / "farm_prototype.json"
        bare.write_text(json.dumps([{"op": self.job.project}]))
        return bare

    def _install(self, installer: Path, work: Path) -> None:
        """The wrapper of the installer may drop --install-path, so the script inside is
        preferred.
        """
        # Even an installer that ignores the option then stays out of the machine's own CANN.
        env = os.environ | {"ASCEND_OPP_PATH": str(work), "ASCEND_CUSTOM_OPP_PATH": ""}
        unpacked = installer.with_name("unpacked")
        self.run(["bash", installer, "--noexec", f"--extract={unpacked}"], installer.parent, env)
        script = unpacked / "install.sh" if (unpacked / "install.sh").exists() else installer
        finished = self.run(["bash", script, f"--install-path={work}"], script.parent, env)
        demand((work / _KERNELS).exists(), "the installer", _KERNELS.name, finished)

    def _bind(self, work: Path) -> Path:
        folder = work / "farm_binding"
        folder.mkdir()
        headers = [str(header.parent) for header in work.rglob("pytorch_npu_helper.hpp")]
        setup = _SETUP.format(source=str(work / f"{self.job.name}.cpp"), headers=headers)
        (folder / "setup.py").write_text(setup)
        finished = self.run([sys.executable, "setup.py", "build_ext", "--inplace"], folder)
        modules = sorted(folder.glob("custom_ops_lib*.so"))
        demand(modules, "the binding's build", "custom_ops_lib", finished)
        return modules[0]


def _replace_skeleton(generated: Path, real: Path) -> None:
    """A skeleton left beside the real sources would build too, as a kernel that does nothing."""
    if real.is_dir():
        for skeleton in (*generated.glob("*.cpp"), *generated.glob("*.h")):
            skeleton.unlink()
        shutil.copytree(real, generated, dirs_exist_ok=True)


def _point_at_cann(presets: Path) -> None:
    """The template names the default place of CANN, which may hold another version or none."""
    if presets.exists():
        content = json.loads(presets.read_text())
        home = {"type": "PATH", "value": str(tools.cann_home())}
        for preset in content["configurePresets"]:
            preset.setdefault("cacheVariables", {})["ASCEND_CANN_PACKAGE_PATH"] = home
        presets.write_text(json.dumps(content, indent=4))
