"""Starting the command, and importing the package."""

import subprocess
import sys

import pytest

import spacy_pu_ner


@pytest.mark.parametrize(
    ("arguments", "expected"), [(["--help"], "Commands"), (["tag"], "Missing")]
)
def test_help_and_usage_errors_import_no_large_library(arguments, expected):
    command = [sys.executable, "-X", "importtime", "-m", "spacy_pu_ner", *arguments]
    result = subprocess.run(command, capture_output=True, text=True)
    modules = {line.rpartition("|")[2].strip() for line in result.stderr.splitlines()}
    assert expected in result.stdout + result.stderr
    assert "typer" in modules
    assert modules.isdisjoint({"spacy", "numpy", "torch", "rich"})


def test_every_public_name_is_imported_on_use():
    for name in spacy_pu_ner.__all__:
        assert getattr(spacy_pu_ner, name).__name__ == name
        assert name in dir(spacy_pu_ner)
    assert not hasattr(spacy_pu_ner, "missing")
