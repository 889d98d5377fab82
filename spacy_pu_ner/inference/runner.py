"""`tag_texts()`: from a corpus of any size to one file of tagged text."""

import gzip
import logging
from collections.abc import Iterator
from contextlib import closing, contextmanager, nullcontext
from pathlib import Path
from typing import Any

from ..errors import InputError
from ..io.atomic import replace_file
from ..io.destinations import check_destination
from ..io.texts import read_rows
from ..progress import track_progress
from .checkpoints import open_checkpoint_store
from .job import Job, Model
from .loading import find_model_directory
from .mention_tables import InputSchema
from .workers import run_in_pool, run_in_process, run_on_cluster
from .writers import FORMATS, select_format

logger = logging.getLogger(__name__)


def tag_texts(
    model: str,
    texts: Path,
    output: Path,
    *,
    tool: str | None = None,
    threshold: float | None = None,
    n_process: int = 1,
    scheduler: str | None = None,
    gpu_id: int = -1,
    encoding: str | None = None,
    text_column: str | None = None,
) -> int:
    """Tag a corpus, resuming an unfinished run. See docs/tagging.md.

    model (str): The directory of a pipeline, or the name of an installed one.
    texts (Path): A file or directory of text.
    output (Path): The file to write, whose suffix gives the format. It is replaced at the end.
    tool (str | None): The annotation tool to write pre-annotations for.
    threshold (float | None): The minimum score of an entity, instead of the pipeline's.
    n_process (int): The number of local processes.
    scheduler (str | None): The address of a Dask scheduler, to use its workers instead.
    gpu_id (int): The GPU that each worker uses, or -1 for the CPU.
    encoding, text_column (str | None): As for `read_texts`.
    RETURNS (int): The number of documents.
    """
    if scheduler and n_process > 1:
        raise InputError("--scheduler and --n-process both say where to run. Give only one.")
    if threshold is not None and not 0 <= threshold <= 1:
        raise InputError(f"--threshold must be in [0, 1], got {threshold}.")
    check_destination(output, inputs=[texts, find_model_directory(model)])
    text_key = text_column or "text"
    job = Job(Model.from_name(model), select_format(output, tool), gpu_id, threshold, text_key)
    schema = InputSchema(text_key)
    # Reading is far quicker than tagging, and a first pass finds a bad row before any long work.
    rows = schema.observe_rows(read_rows(texts, encoding, text_column))
    batches = track_progress(job.split_batches(rows), "Reading", unit=" batches")
    sizes = {batch.key: batch.size for batch in batches}
    if not (total := sum(sizes.values())):
        raise InputError(f"{texts} has no documents. Check that it is the right file.")
    output.parent.mkdir(parents=True, exist_ok=True)
    with open_checkpoint_store(output.with_name(f"{output.name}.partial")) as store:
        if done := sum(size for key, size in sizes.items() if key in store):
            logger.info(f"Resuming: {done:,} of {total:,} documents are already tagged.")
        rows = read_rows(texts, encoding, text_column)
        pending = (batch for batch in job.split_batches(rows) if batch.key not in store)
        if scheduler:
            results = run_on_cluster(job, pending, scheduler)
        else:
            results = (
                run_in_pool(job, pending, n_process)
                if n_process > 1
                else run_in_process(job, pending)
            )
        bar = track_progress(None, "Tagging", total=total, initial=done, unit=" documents")
        with bar, closing(results):
            for batch, chunk in results:
                store[batch.key] = chunk
                bar.update(batch.size)
        if not all(key in store for key in sizes):
            raise InputError(f"{texts} changed while it was being tagged. Run the command again.")
        with _open_output(output) as stream:
            FORMATS[job.format].write(stream, (store[key] for key in sizes), schema)
    return total


@contextmanager
def _open_output(path: Path) -> Iterator[Any]:
    is_gzip = path.suffix.lower() == ".gz"
    with (
        replace_file(path) as temporary,
        temporary.open("wb") as file,
        gzip.GzipFile(path, "wb", 6, file, 0) if is_gzip else nullcontext(file) as stream,
    ):
        yield stream
