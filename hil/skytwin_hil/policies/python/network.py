"""Telling when a user's own policy has failed because a server that it calls has."""

import traceback
from collections.abc import Iterable, Sequence

_ERRORS = {
    ("builtins", "ConnectionError"),
    ("socket", "gaierror"),
    ("urllib", "URLError"),
    ("http", "IncompleteRead"),
    ("urllib3", "HTTPError"),
    ("requests", "ConnectionError"),
    ("requests", "ChunkedEncodingError"),
    ("requests", "HTTPError"),
    ("requests", "Timeout"),
    ("httpx", "HTTPError"),
    ("aiohttp", "ClientError"),
    ("websockets", "ConnectionClosed"),
    ("websockets", "InvalidHandshake"),
    ("grpc", "RpcError"),
    ("openai", "APIError"),
    ("anthropic", "APIError"),
    ("google", "APIError"),
}
"""Network clients' errors, by package and class, so that none has to be installed."""
_CLIENTS = {"socket", "ssl", "http", "urllib3", "httpcore", "websockets", "grpc"}


def is_network_error(error: BaseException) -> bool:
    """Return whether this error, or the one that it was raised from, is a network client's."""
    is_clients = has_network_class((cls.__module__, cls.__name__) for cls in type(error).__mro__)
    frames = traceback.walk_tb(error.__traceback__)
    timed_out = isinstance(error, TimeoutError) and is_network_call(
        frame.f_globals.get("__name__", "") for frame, _ in frames
    )
    cause = error.__cause__
    return is_clients or timed_out or (cause is not None and is_network_error(cause))


def has_network_class(classes: Iterable[Sequence[str]]) -> bool:
    """Return whether any of these classes, each a module and a name, is a client's error."""
    return any((_package(module), name) in _ERRORS for module, name in classes)


def is_network_call(modules: Iterable[str]) -> bool:
    """Return whether a call that runs through these modules is inside a network client."""
    return any(_package(module) in _CLIENTS for module in modules)


def _package(module: str) -> str:
    return module.partition(".")[0]
