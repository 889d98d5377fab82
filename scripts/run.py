"""Run a module for project.yml: `python -m scripts.run MODULE ARGUMENT...`."""

import runpy
import sys
from pathlib import Path


def run_module(arguments: list[str]) -> None:
    """On Windows, `spacy project run` leaves the quotation marks around each argument."""
    unquoted = [a[1:-1] if len(a) > 1 and a[0] == a[-1] == '"' else a for a in arguments]
    match unquoted:
        case ["spacy_pu_ner", "evaluate", _, "" | "none", *_]:
            print("vars.evaluation is none, so nothing is scored.")
        case [*command, "--teacher", teacher] if not _has_transformer(teacher):
            # With another vars.preset than accurate, the fast preset trains its own teacher.
            run_module(command)
        case _:
            sys.argv = unquoted
            runpy.run_module(unquoted[0], run_name="__main__", alter_sys=True)


def _has_transformer(directory: str) -> bool:
    return "spacy_pu_ner.TransformerEncoder" in Path(directory, "config.cfg").read_text("utf-8")


if __name__ == "__main__":
    run_module(sys.argv[1:])
