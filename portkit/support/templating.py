"""The one way in which portkit's Jinja templates are loaded."""

from typing import Any

import jinja2


def template_environment(folder: str = "", **options: Any) -> jinja2.Environment:
    return jinja2.Environment(
        loader=jinja2.PackageLoader("portkit.templates", folder),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
        **options,
    )
