from farm.job.reading import assemble


def test_an_inherited_section_is_relative_to_the_file_that_holds_it(tmp_path):
    (tmp_path / "site").mkdir()
    (tmp_path / "site/base.yaml").write_text(
        "custom_operators: {folder: gelu, cache: builds}\n"
        "simulator: {checkout: ../pto, mode: cpu, tests: tadd}\n"
    )
    (tmp_path / "job.yaml").write_text("extends: site/base.yaml\n")
    job = assemble([tmp_path / "job.yaml"], {})
    [operator], [simulator] = job.custom_operators, job.simulator
    assert (operator.folder, operator.cache) == (tmp_path / "site/gelu", tmp_path / "site/builds")
    assert simulator.checkout == tmp_path / "pto"


def test_a_section_is_relative_to_the_folder_setting(tmp_path):
    (tmp_path / "job.yaml").write_text("folder: operators\ncustom_operators: {folder: gelu}\n")
    [operator] = assemble([tmp_path / "job.yaml"], {}).custom_operators
    assert operator.folder == tmp_path / "operators/gelu"
