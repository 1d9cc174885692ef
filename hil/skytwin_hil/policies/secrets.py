"""The secrets in a policy's settings, and the values that it takes from the environment.

In place of any value, `{ env = "NAME" }` stands for that environment variable.
"""

import os
import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any
from urllib.parse import urlsplit

from skytwin_core.utils.errors import SkyTwinError
from skytwin_core.utils.redaction import remember, remember_literals
from skytwin_core.utils.secret_detection import Secrecy, secrecy_of

KEY_VARIABLE = "SKYTWIN_POLICY_KEY"
"""The variable that holds a server's key, unless the settings name another."""

_SHORTEST_SECRET = 8
_SECRET_NAME = re.compile(
    r"(^|[_-])(api_?key|(access|secret)_key|(api|auth|access|hf|bearer)_token|secret|password"
    r"|authorization)$|^token$",
    re.IGNORECASE,
)
_PLAIN_VALUE = re.compile(
    r"[A-Z]?[a-z]{1,12}|[-+]?\d*\.\d+(e[-+]?\d+)?|[a-z]+://[\w.-]+(:\d+)?(/v\d+)?/?"
)
"""A word, a fraction, or an address that names only a host."""
_URL_WITH_SECRET = re.compile(r"\s*[a-z][a-z0-9+.-]*://\S*[@?#]", re.IGNORECASE)


def refuse_secrets(value: Any, where: object, name: str = "") -> None:
    """Raise if a setting holds what looks like a secret. The error never repeats the value."""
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
            f"{where}: `{name}` {problem}, and settings are shared with others. Put it in an "
            f'environment variable, and write {name} = {{ env = "NAME" }} in a TOML file.'
        )


def server_key(configured: str | None) -> str | None:
    """Return the server's key: the configured one, or else the one in the environment."""
    key = (configured or os.environ.get(KEY_VARIABLE, "")).strip()
    # Checked here, because an HTTP library would quote a bad key in its own error.
    if not (key.isascii() and key.isprintable()):
        raise SkyTwinError("The server's key has a line break or a stray character. Set it again.")
    if key and not configured:
        remember(key, f"${KEY_VARIABLE}")
    return key or None


def remember_secrets(settings: Any) -> None:
    """Have the secrets in a policy's settings redacted from all that this process writes."""
    remember_literals(settings)
    ordinary = ordinary_variables(settings)
    for variable in set(variables_in(settings)) - set(ordinary):
        remember(os.environ.get(variable, ""), f"${variable}")


def ordinary_variables(settings: Any) -> dict[str, str]:
    """Return those of the settings' variables that are no secrets, such as a device or a path."""
    values = {variable: os.environ.get(variable, "") for variable in variables_in(settings)}
    secret = {v for v, secrecy in _namings(settings) if not _is_ordinary(values[v], secrecy)}
    return {variable: value for variable, value in values.items() if variable not in secret}


def _is_ordinary(value: str, secrecy: Secrecy) -> bool:
    if "/" in value and os.path.exists(value):  # noqa: PTH110 (It may be no path.)
        return True
    if secrecy is not Secrecy.ORDINARY:
        return False
    is_plain = len(value) < _SHORTEST_SECRET or _PLAIN_VALUE.fullmatch(value)
    return bool(is_plain) or os.path.exists(value)  # noqa: PTH110


def host_of(url: str, schemes: tuple[str, ...]) -> str:
    """Return the scheme, host and port of an address, which are safe to show."""
    with suppress(ValueError):
        parts = urlsplit(url)
        if parts.scheme in schemes and parts.hostname and parts.port != 0:
            return f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}"
    raise SkyTwinError(f"The policy's address is not of the form {schemes[0]}://HOST:PORT.")


def resolved(value: Any, where: object) -> Any:
    """Return the value, with each `{ env = "NAME" }` replaced by that variable's value."""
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
    """Yield the name of each environment variable that the settings use."""
    return (variable for variable, _ in _namings(value))


def _namings(value: Any, secrecy: Secrecy = Secrecy.ORDINARY) -> Iterator[tuple[str, Secrecy]]:
    """Yield each variable, with what its own name and those of the settings above it say."""
    if isinstance(value, dict) and set(value) == {"env"}:
        yield str(value["env"]), max(secrecy, secrecy_of(str(value["env"])))
    elif isinstance(value, dict):
        for name, item in value.items():
            yield from _namings(item, max(secrecy, secrecy_of(name)))
    elif isinstance(value, list):
        for item in value:
            yield from _namings(item, secrecy)
