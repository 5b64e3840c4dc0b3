import re

import pytest

from conftest import ROOT
from corpusmill.cli.reference import reference


@pytest.mark.parametrize("page", ["README.md", "docs/tutorial.md", "docs/moving.md"])
def test_the_examples_run_and_print_what_they_say(page, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "conf").symlink_to(ROOT / "conf")
    names = {}
    for example in re.findall(r"```python\n(.*?)```", (ROOT / page).read_text(), re.DOTALL):
        if "Contextual" in example:
            pytest.importorskip("sentence_transformers")
        exec(example, names)
        printed = " ".join(capsys.readouterr().out.split())
        for promised in re.findall(r"# -> (.*)", example):
            assert " ".join(promised.split()) in printed


def test_the_reference_is_current():
    assert (ROOT / "docs/reference.md").read_text() == reference(), "Run make docs."
