"""The HTTP server of `pu-ner review`: it listens on 127.0.0.1 and admits only its own page."""

import logging
import secrets
from urllib.parse import urlsplit

from flask import Flask, Response, abort, jsonify, redirect, request
from werkzeug.exceptions import HTTPException
from werkzeug.serving import make_server
from werkzeug.wrappers import Response as BaseResponse

from ..errors import InputError
from .endpoints import ReviewEndpoints
from .page import render_template
from .session import Review

_HOST = "127.0.0.1"
_MAX_REQUEST_BYTES = 1_000_000
# The page's own policy is in page.html. Only a header can forbid framing.
_RESPONSE_HEADERS = {
    "Cache-Control": "no-store",
    "Content-Security-Policy": "frame-ancestors 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}


class ReviewServer:
    """Serves the review page at `url`, from `serve_forever` of `http_server`.

    review (Review): The session to serve.
    port (int): The port, or 0 for a free one.
    """

    def __init__(self, review: Review, port: int = 0) -> None:
        self._token = secrets.token_urlsafe(32)
        self._launch_tokens: set[str] = set()
        # The request log would print the token and the search queries.
        logging.getLogger("werkzeug").setLevel(logging.WARNING)
        self.http_server = make_server(_HOST, port, self._create_app(review), threaded=True)
        self._origin = f"http://{_HOST}:{self.http_server.port}"
        self.url = f"{self._origin}/?token={self._token}"

    def create_launch_url(self) -> str:
        """A URL that redirects to `url` once. Other users can read a browser's command line."""
        self._launch_tokens.add(token := secrets.token_urlsafe(32))
        return f"{self._origin}/?token={token}"

    def _create_app(self, review: Review) -> Flask:
        app = Flask(__name__, static_folder=None)
        app.config["MAX_CONTENT_LENGTH"] = _MAX_REQUEST_BYTES
        app.before_request(self._authorize_request)
        app.after_request(_add_response_headers)
        for error_type in HTTPException, InputError, OSError:
            app.register_error_handler(error_type, _format_error)
        page = render_template("review.html", {"labels": review.labels})
        app.add_url_rule("/", "page", lambda: page)
        ReviewEndpoints(review).register_routes(app)
        return app

    def _authorize_request(self) -> BaseResponse | None:
        # Any port is valid, for SSH forwarding. Another name means DNS rebinding.
        if urlsplit(request.host_url).hostname not in (_HOST, "localhost"):
            abort(403, f"The Host header must be {_HOST} or localhost.")
        if request.origin not in (None, f"http://{request.host}"):
            abort(403, "The Origin header must be that of the review page.")
        token = request.args.get("token", "")
        if token in self._launch_tokens:
            self._launch_tokens.remove(token)
            return redirect(f"/?token={self._token}")
        if not secrets.compare_digest(token.encode(), self._token.encode()):
            abort(403, "The token is not valid. Open the address that `pu-ner review` printed.")
        return None


def _add_response_headers(response: Response) -> Response:
    response.headers.update(_RESPONSE_HEADERS)
    return response


def _format_error(error: Exception) -> tuple[Response, int]:
    if isinstance(error, HTTPException):
        return jsonify(error=error.description), error.code or 500
    return jsonify(error=str(error)), 400 if isinstance(error, InputError) else 500
