"""Render the front end in templates/ as one HTML file that loads nothing."""

import base64
import hashlib
import json
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined


def render_template(name: str, data: dict[str, Any], **variables: Any) -> str:
    """Render the template `name` with `variables`, and embed `data` as JSON for its scripts."""
    loader = PackageLoader(__package__)
    environment = Environment(
        loader=loader,
        autoescape=True,
        extensions=["jinja2.ext.do"],
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"number": "{:,}".format, "percent": _format_percentage}
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":"), "ensure_ascii": False}
    # An import map of data URLs lets ES modules import each other without a bundler or a server.
    imports = {
        module: _encode_data_url(loader.get_source(environment, module)[0])
        for module in environment.list_templates(["js"])
    }
    # The content cannot contain its own hash, so the hash serves as a reproducible CSP nonce.
    digest = hashlib.sha256(json.dumps(data).encode()).hexdigest()
    template = environment.get_template(name)
    return template.render(variables, data=data, digest=digest, imports=imports)


def _encode_data_url(source: str) -> str:
    return "data:text/javascript;base64," + base64.b64encode(source.encode()).decode()


def _format_percentage(fraction: float | None, digits: int = 0) -> str:
    return "–" if fraction is None else f"{fraction:.{digits}%}"
