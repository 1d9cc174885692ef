"""openpi's messages: msgpack, with NumPy values as maps whose keys are bytes."""

from typing import Any

import msgpack
import numpy as np

_REFUSED_KINDS = "OVc"
"""Objects, records and complex numbers, as in openpi."""


def pack(value: Any) -> bytes:
    return bytes(msgpack.packb(value, default=_encode))


def unpack(content: bytes) -> Any:
    """Decode a message. Raise ValueError for anything that is not an openpi message."""
    try:
        return msgpack.unpackb(content, object_hook=_decode)
    except (TypeError, KeyError, OverflowError, msgpack.UnpackException) as error:
        raise ValueError(f"{type(error).__name__}: {error}") from error


def _encode(value: Any) -> dict[bytes, Any]:
    if not isinstance(value, np.ndarray | np.generic) or value.dtype.kind in _REFUSED_KINDS:
        raise TypeError(f"openpi's messages cannot hold this {type(value).__name__}")
    dtype = value.dtype.str
    if isinstance(value, np.generic):
        return {b"__npgeneric__": True, b"data": value.item(), b"dtype": dtype}
    return {b"__ndarray__": True, b"data": value.tobytes(), b"dtype": dtype, b"shape": value.shape}


def _decode(entries: dict[Any, Any]) -> Any:
    if b"__ndarray__" not in entries and b"__npgeneric__" not in entries:
        return entries
    dtype = np.dtype(entries[b"dtype"])
    if dtype.kind in _REFUSED_KINDS:
        raise ValueError(f"it holds values of type {dtype}")
    if b"__npgeneric__" in entries:
        return dtype.type(entries[b"data"])
    return np.frombuffer(entries[b"data"], dtype).reshape(entries[b"shape"]).copy()
