"""`pu-ner review`."""

from pathlib import Path
from threading import Thread
from typing import Annotated

from typer import Argument, Option, echo


def review(
    directory: Annotated[
        Path, Argument(metavar="DIR", help="The output directory of `pu-ner train`.")
    ],
    port: Annotated[
        int, Option(min=0, max=65535, metavar="N", help="The port on 127.0.0.1, or 0 for any.")
    ] = 0,
    no_browser: Annotated[
        bool, Option("--no-browser", help="Print the page's address without opening it.")
    ] = False,
) -> None:
    """Answer questions in a browser, to measure a model and retrain it."""
    import webbrowser

    from ..review.server import ReviewServer
    from ..review.session import open_review

    server = ReviewServer(open_review(directory), port)
    echo(f"Review at {server.url}\nEach answer is saved at once. Press Ctrl+C to stop.")
    if not no_browser:
        # `open` blocks until a text-mode browser exits.
        Thread(target=webbrowser.open, args=[server.create_launch_url()], daemon=True).start()
    server.http_server.serve_forever()
