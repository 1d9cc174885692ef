"""Turning parsed JSON and TOML into typed data, with errors that name the key."""

from collections.abc import Sequence
from dataclasses import is_dataclass
from functools import cache
from typing import Any, TypeVar, get_args, get_origin, get_type_hints

from pydantic import TypeAdapter, ValidationError

from skytwin_core.utils.errors import SkyTwinError

_T = TypeVar("_T")
_UNKNOWN_KEY = ("extra_forbidden", "unexpected_keyword_argument")


def validated(kind: type[_T], data: object, where: object) -> _T:
    """Return the data as an instance of `kind`. An error starts with `where` and names the key."""
    try:
        value: _T = _adapter(kind).validate_python(data)  # type: ignore[arg-type]
    except ValidationError as error:
        raise _explained(error, kind, where) from None
    return value


def validated_json(kind: type[_T], text: str, where: object) -> _T:
    """Return JSON text as an instance of `kind`, with the same errors as `validated`."""
    try:
        value: _T = _adapter(kind).validate_json(text)  # type: ignore[arg-type]
    except ValidationError as error:
        raise _explained(error, kind, where) from None
    return value


def plain(value: object) -> Any:
    """Return a dataclass as JSON-ready data, which `validated` reads back."""
    return _adapter(type(value)).dump_python(value, mode="json")  # type: ignore[arg-type]


@cache
def _adapter(kind: Any) -> TypeAdapter[Any]:
    return TypeAdapter(kind)


def _explained(error: ValidationError, kind: Any, where: object) -> SkyTwinError:
    """Return an error for one fault. A misspelt key is chosen first, as it may cause the rest."""
    first = min(error.errors(), key=lambda each: each["type"] not in _UNKNOWN_KEY)
    place, message = first["loc"], first["msg"]
    if first["type"] == "missing":
        complaint = "is missing"
    elif first["type"] in _UNKNOWN_KEY:
        keys = ", ".join(_keys_at(kind, place[:-1]))
        complaint = "is not a known key; check its spelling"
        if keys:
            complaint += f". Choose from: {keys}"
    else:
        complaint = f"is not valid: {message[0].lower()}{message[1:]}"
    return SkyTwinError(f"{where}: `{'.'.join(map(str, place)) or 'the content'}` {complaint}.")


def _keys_at(kind: Any, place: Sequence[int | str]) -> list[str]:
    """Return the keys of the table that lies at `place` within the type."""
    if is_dataclass(kind):
        inner = get_type_hints(kind)
    elif hasattr(kind, "model_fields"):
        inner = {field.alias or key: field.annotation for key, field in kind.model_fields.items()}
    else:  # A list or a dict takes one step of the way, and a union none.
        rest = place[1:] if get_origin(kind) in (list, tuple, dict) else place
        return next(filter(None, (_keys_at(member, rest) for member in get_args(kind))), [])
    return _keys_at(inner.get(str(place[0])), place[1:]) if place else list(inner)
