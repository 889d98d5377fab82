"""`pu-ner tag`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option, echo

from ..inference.format_names import SUFFIXES, TOOLS
from .options import Encoding, TextColumn


def tag(
    model: Annotated[str, Argument(help="A pipeline's directory, or an installed one's name.")],
    texts: Annotated[Path, Argument(help="Raw text: a file or a directory.")],
    output: Annotated[
        Path, Option("--output", "-o", help=f"The file to write: {', '.join(SUFFIXES)}.")
    ],
    tool: Annotated[
        str | None,
        Option("--format", metavar="TOOL", help=f"Write pre-annotations for {', '.join(TOOLS)}."),
    ] = None,
    threshold: Annotated[
        float | None, Option(help="The minimum score of an entity, instead of the pipeline's.")
    ] = None,
    n_process: Annotated[int, Option(min=1, help="The number of processes on this machine.")] = 1,
    scheduler: Annotated[
        str | None, Option(metavar="ADDRESS", help="A Dask scheduler, to run on its cluster.")
    ] = None,
    gpu_id: Annotated[int, Option(help="The GPU to use, or -1 for the CPU.")] = -1,
    encoding: Encoding = None,
    text_column: TextColumn = None,
) -> None:
    """Find the entities in a corpus. If it is interrupted, the same command resumes."""
    from ..inference.runner import tag_texts
    from ..progress import show_progress

    show_progress()
    document_count = tag_texts(
        model,
        texts,
        output,
        tool=tool,
        threshold=threshold,
        n_process=n_process,
        scheduler=scheduler,
        gpu_id=gpu_id,
        encoding=encoding,
        text_column=text_column,
    )
    echo(f"Saved {output} ({document_count:,} documents)")
