"""The time of `pu-ner --help` and of a usage error, beside that of importing spaCy.

python -m benchmarks.speed_startup
"""

from statistics import median

import typer

from .datasets import print_table
from .speed_timing import measure_python

# The arguments of Python, and the exit status.
_COMMANDS = {
    'python -c "import spacy"': (["-c", "import spacy"], 0),
    "pu-ner --help": (["-m", "spacy_pu_ner", "--help"], 0),
    "pu-ner train": (["-m", "spacy_pu_ner", "train"], 2),
}


def main(repeats: int = 3) -> None:
    """Run the commands in turn, and print the median CPU times."""
    runs = [
        [
            measure_python(*arguments, expected_status=status).seconds
            for arguments, status in _COMMANDS.values()
        ]
        for _ in range(repeats)
    ]
    medians = list(map(median, zip(*runs, strict=True)))
    rows = (
        [f"`{name}`", f"{seconds:.2f}", f"{medians[0] / seconds:.1f}"]
        for name, seconds in zip(_COMMANDS, medians, strict=True)
    )
    print_table(["command", "seconds", "ratio"], rows)


if __name__ == "__main__":
    typer.run(main)
