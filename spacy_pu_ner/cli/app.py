"""The `pu-ner` command.

Each command imports its implementation when it runs. Importing spaCy takes seconds, which `--help`
and usage errors do not need.
"""

import gc
import sys

import typer

from ..errors import InputError
from .check import check
from .evaluate import evaluate
from .mine import mine
from .review import review
from .tag import tag
from .train import train

# Rich's formatting would double the time of `--help`.
app = typer.Typer(
    no_args_is_help=True,
    rich_markup_mode=None,
    add_completion=False,
    pretty_exceptions_enable=False,
)
for command in (train, review, evaluate, tag, check, mine):
    app.command()(command)


@app.callback()
def _describe_app() -> None:
    """Train an entity recogniser from incomplete term lists and raw text."""


def main() -> None:
    """Run a command. An InputError or OSError is printed without a traceback."""
    # With the default threshold, collections of the libraries' objects slow every command.
    gc.set_threshold(100_000)
    try:
        app()
    except (InputError, OSError) as error:
        sys.exit(f"Error: {error}")
    finally:
        gc.freeze()  # The collections at exit would take over a second.
