"""Options that several commands share."""

from typing import Any

from typer import Option


def option(metavar: str, help: str, *names: str, **limits: Any) -> Any:
    """Return an option that takes a value, in a form that fits on a parameter's line."""
    return Option(*names, metavar=metavar, help=help, **limits)
