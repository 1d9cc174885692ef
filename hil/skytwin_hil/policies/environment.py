"""Keeping secrets out of settings, which every episode stores.

In place of any value, `{ env = "NAME" }` stands for that environment variable.
"""

import os
import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any
from urllib.parse import urlsplit

from skytwin_scene.errors import SkyTwinError

KEY_VARIABLE = "SKYTWIN_POLICY_KEY"
"""A server's key, unless the settings name another variable."""

_SHORTEST_SECRET = 8
_SECRET_NAME = re.compile(
    r"(^|[_-])(api_?key|(access|secret)_key|(api|auth|access|hf|bearer)_token|secret|password"
    r"|authorization)$|^token$",
    re.IGNORECASE,
)
_URL_WITH_SECRET = re.compile(r"\s*[a-z][a-z0-9+.-]*://\S*[@?#]", re.IGNORECASE)


def refuse_secrets(value: Any, where: object, name: str = "") -> None:
    """The error never repeats the value."""
    if isinstance(value, dict):
        for key, item in value.items():
            refuse_secrets(item, where, key)
    elif isinstance(value, list):
        for item in value:
            refuse_secrets(item, where, name)
    elif isinstance(value, str) and value:
        if _SECRET_NAME.search(name):
            problem = "looks like a secret"
        elif _URL_WITH_SECRET.match(value):
            problem = "has a login or a query, which may be a secret"
        else:
            return
        raise SkyTwinError(
            f"{where}: `{name}` {problem}, and every episode would store it. Put it in an "
            f'environment variable, and write {name} = {{ env = "NAME" }} in a TOML file.'
        )


def server_key(configured: str | None) -> str | None:
    key = (configured or os.environ.get(KEY_VARIABLE, "")).strip()
    # Checked here, because an HTTP library would quote a bad key in its own error.
    if not (key.isascii() and key.isprintable()):
        raise SkyTwinError("The server's key has a line break or a stray character. Set it again.")
    return key or None


def without(key: str | None, text: str) -> str:
    """Servers sometimes quote what they were sent."""
    return text.replace(key, "[key]") if key else text


def secrets_of(settings: Any) -> dict[str, str]:
    """From each value that a policy takes from the environment to its variable's name."""
    values = {os.environ.get(name, "").strip(): name for name in variables_in(settings)}
    # A short one, such as a device or a number, is no key, and would be found in ordinary text.
    return {value: name for value, name in values.items() if len(value) >= _SHORTEST_SECRET}


def host_of(url: str, schemes: tuple[str, ...]) -> str:
    """All of an address that is safe to show."""
    with suppress(ValueError):
        parts = urlsplit(url)
        if parts.scheme in schemes and parts.hostname and parts.port != 0:
            return f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}"
    raise SkyTwinError(f"The policy's address is not of the form {schemes[0]}://HOST:PORT.")


def resolved(value: Any, where: object) -> Any:
    if isinstance(value, list):
        return [resolved(item, where) for item in value]
    if not isinstance(value, dict):
        return value
    if set(value) != {"env"}:
        return {key: resolved(item, where) for key, item in value.items()}
    name = str(value["env"])
    if not os.environ.get(name):
        raise SkyTwinError(f"{where}: the environment variable {name} is not set. Export it.")
    return os.environ[name]


def variables_in(value: Any) -> Iterator[str]:
    if isinstance(value, dict) and set(value) == {"env"}:
        yield str(value["env"])
    elif isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from variables_in(item)
