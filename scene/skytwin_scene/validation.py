"""Turning parsed JSON and TOML into typed data, with errors that name the key."""

from functools import cache
from typing import Any, TypeVar

from pydantic import TypeAdapter, ValidationError

from skytwin_scene.errors import SkyTwinError

_T = TypeVar("_T")


def validated(kind: type[_T], data: object, where: object) -> _T:
    try:
        value: _T = _adapter(kind).validate_python(data)  # type: ignore[arg-type]
    except ValidationError as error:
        first = error.errors()[0]
        key = ".".join(str(part) for part in first["loc"]) or "the content"
        raise SkyTwinError(f"{where}: `{key}` {_complaint(first['type'], first['msg'])}.") from None
    return value


def plain(value: object) -> Any:
    """The JSON-ready form of a dataclass, which `validated` reads back."""
    return _adapter(type(value)).dump_python(value, mode="json")  # type: ignore[arg-type]


@cache
def _adapter(kind: Any) -> TypeAdapter[Any]:
    return TypeAdapter(kind)


def _complaint(kind: str, message: str) -> str:
    if kind == "missing":
        return "is missing"
    if kind in ("extra_forbidden", "unexpected_keyword_argument"):
        return "is not a known key; check its spelling"
    return f"is not valid: {message[0].lower()}{message[1:]}"
