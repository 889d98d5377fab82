"""Build a trained pipeline's wheel, and beside it that of the plugin, which it depends on."""

import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Annotated

import typer
from spacy.cli.package import package

_PLUGIN = Path(__file__).parents[1]


def build_wheels(
    model: Annotated[Path, typer.Argument(help="The trained pipeline.")],
    output: Annotated[Path, typer.Argument(help="The directory for the wheels.")],
    name: Annotated[str, typer.Option(help="The package's name, after its language's code.")],
    version: Annotated[str, typer.Option(help="The package's version.")],
) -> None:
    """Build both in a temporary directory, so that no file of an earlier build gets into them."""
    with tempfile.TemporaryDirectory() as temporary:
        work = Path(temporary)
        package(model, work, name=name, version=version, create_sdist=False, silent=False)
        [pipeline] = work.iterdir()
        _run_build(pipeline, work, "--wheel")
        # With no option, the wheel is made from an sdist and not in the checkout's build directory.
        _run_build(_PLUGIN, work)
        output.mkdir(parents=True, exist_ok=True)
        wheels = [Path(shutil.copy(wheel, output)) for wheel in work.glob("*.whl")]
    print("To install them:\n\n    pip install", *sorted(wheels))


def _run_build(project: Path, output: Path, *options: str) -> None:
    # An isolated build would download setuptools.
    command = [sys.executable, "-m", "build", "--no-isolation", *options, "-o", str(output)]
    result = subprocess.run([*command, project], capture_output=True, text=True)
    if result.returncode:
        sys.exit(result.stdout + result.stderr)


if __name__ == "__main__":
    typer.run(build_wheels)
