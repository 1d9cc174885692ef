"""The one boundary that keeps secrets out of all that is stored or printed.

Errors, log records, episodes' text, a run's files and the standard streams all cross `redacted`.
Results, indexes, JUnit, JSON and reports are made from those.
"""

import base64
import logging
import os
import re
import sys
from collections.abc import Callable, Iterable, Iterator
from functools import lru_cache, partial
from typing import Any

from skytwin_core.utils.secret_detection import (
    HIDDEN,
    Secrecy,
    is_secret,
    looks_random,
    secrecy_of,
    secret_spans,
    without_evident_secrets,
)

_SHORTEST = 4
_LONGER_THAN_WORDS = 16
_FRAGMENT = 10
"""A quotation may be cut short, so this many characters from either end count as the key."""
_LOGIN_WORDS = (
    r"\b(?:(?:api.?)?key|token|pass(?:word)?|secret|credentials?|auth\w*|bearer|log.?in|40[13]"
    r"|denied|rejected|unauthori[sz]ed)\b"
)
_AFTER_LOGIN_WORDS = re.compile(rf"{_LOGIN_WORDS}.*", re.IGNORECASE)
_AFTER_ERROR_WORDS = re.compile(rf"(?:{_LOGIN_WORDS}|(?:Error|Exception):).*", re.IGNORECASE)

_Rule = Callable[[str], str]

_remembered: dict[str, str] = {}
"""The replacement text for each secret that this process was given."""
_visible: set[str] = set()


def redacted(text: str) -> str:
    """Return the text without secrets: `$NAME` for a variable's value, and else `[secret]`."""
    return _redactor()(text)


def redacted_data(value: Any) -> Any:
    """Return a copy of JSON-like data without secrets. Names count too, at any depth."""
    return _mapped(value, Secrecy.ORDINARY, lambda secret: HIDDEN, _redactor())


def without_literal_secrets(value: Any) -> Any:
    """Return a copy of JSON-like data without the secrets that the data itself shows.

    Unlike `redacted_data` it ignores the environment, so every process gets the same answer.
    """
    return _mapped(value, Secrecy.ORDINARY, lambda secret: HIDDEN, without_evident_secrets)


def remember(secret: str, label: str = HIDDEN) -> None:
    """Have a secret replaced wherever it is quoted from now on, whole or in its parts."""
    _remembered.update(dict.fromkeys(_parts_of(secret), label))


def remember_literals(settings: Any) -> None:
    """Remember the secrets that are written out in JSON-like data."""

    def remember_spans(text: str) -> str:
        for start, end in secret_spans(text):
            remember(text[start:end])
        return text

    _mapped(settings, Secrecy.ORDINARY, remember, remember_spans)


def leave_visible(token: str) -> None:
    """Exempt a token that SkyTwin made in order to print it, such as the viewer's."""
    _visible.add(token)


def redact_streams() -> None:
    """Redact all that Python prints in this process, tracebacks and policies' prints included."""
    sys.stdout, sys.stderr = (stream and _Stream(stream) for stream in (sys.stdout, sys.stderr))


class _Stream:
    """A text stream that redacts what is written to it."""

    def __init__(self, stream: Any) -> None:
        self._stream = stream

    def write(self, text: str) -> int:
        self._stream.write(redacted(text) if isinstance(text, str) else text)
        return len(text)

    def writelines(self, lines: Iterable[str]) -> None:
        self.write("".join(lines))

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)


def _redact_record(record: logging.LogRecord) -> bool:
    """Redact a log record in place, since a calling program may have handlers of its own."""
    text = logging.Formatter().format(record)
    if (clean := redacted(text)) != text:
        record.msg, record.args, record.exc_info, record.exc_text = clean, None, None, None
    return True


logging.getLogger("skytwin").addFilter(_redact_record)


def _mapped(value: Any, secrecy: Secrecy, on_secret: Callable[[str], Any], on_text: _Rule) -> Any:
    """Apply `on_secret` to the values whose names make them secrets, and `on_text` to the rest."""
    if isinstance(value, dict):
        if set(value) == {"env"} and str(value["env"]).isidentifier():
            return value
        secrecies = (_secrecy_in(value, str(name), secrecy) for name in value)
        items = zip(value.items(), secrecies, strict=True)
        return {name: _mapped(item, its, on_secret, on_text) for (name, item), its in items}
    if isinstance(value, list | tuple):
        secrecies = (max(secrecy, _secrecy_before(value, place)) for place in range(len(value)))
        pairs = zip(value, secrecies, strict=True)
        return [_mapped(item, its, on_secret, on_text) for item, its in pairs]
    if isinstance(value, str):
        return on_secret(value) if is_secret(value, secrecy) else on_text(value)
    is_pin = type(value) is int and value >= 1000 and secrecy is Secrecy.CERTAIN
    return on_secret(str(value)) if is_pin else value


def _secrecy_in(table: dict[Any, Any], name: str, outer: Secrecy) -> Secrecy:
    """Return how secret a table's entry is. Even `credentials` may hold a plain user name."""
    if name == "value":
        return max(outer, secrecy_of(str(table.get("name", ""))))
    return max(secrecy_of(name), min(outer, Secrecy.POSSIBLE))


def _secrecy_before(items: Any, place: int) -> Secrecy:
    """Return how secret a list's item is, from the flag or the header name just before it."""
    before = items[place - 1] if place else None
    if not isinstance(before, str) or str(items[place]).startswith("--"):
        return Secrecy.ORDINARY
    is_name = re.fullmatch(r"-[\w-]+", before) or (
        len(items) == 2 and re.fullmatch(r"[A-Z][\w-]+|\w+[-_][\w-]+", before)
    )
    return secrecy_of(before) if is_name else Secrecy.ORDINARY


def _parts_of(secret: str) -> Iterator[str]:
    """Yield the secret, and the parts of it that a library may quote, such as a URL's password."""
    yield secret.strip()
    yield from (secret[start:end] for start, end in secret_spans(secret))
    parts = re.split(r"""[\s/?&=:@,;"']+""", secret)
    yield from (part for part in parts if len(part) >= 12 and looks_random(part))


def _redactor() -> _Rule:
    """Return the function that redacts text now.

    The environment is read each time, since a policy may load keys into it as it starts.
    """
    ambient = {
        part: f"${name}"
        for name in list(os.environ)
        if (secrecy := secrecy_of(name)) and name != "PWD"
        if is_secret(value := os.environ.get(name, ""), secrecy) and not value.startswith("/")
        for part in _parts_of(value)
        if (len(part) >= 8 and not part.isalpha()) or looks_random(part)
    }
    known = ambient | _remembered
    return partial(_apply, _rules(tuple(known.items())))


def _apply(rules: list[_Rule], text: str) -> str:
    for token in tuple(_visible):
        if token in text:
            return token.join(_apply(rules, piece) for piece in text.split(token))
    for rule in rules:
        text = rule(text)
    return without_evident_secrets(text)


@lru_cache(maxsize=4)
def _rules(known: tuple[tuple[str, str], ...]) -> list[_Rule]:
    longest_first = sorted(known, key=lambda pair: -len(pair[0]))
    return [_rule(secret, label) for secret, label in longest_first if len(secret) >= _SHORTEST]


def _rule(secret: str, label: str) -> _Rule:
    """Return a function that replaces one secret, in any of its usual spellings.

    A secret that is also a word or a number is replaced only where the text speaks of a login.
    """
    is_distinct = looks_random(secret) or len(secret) >= _LONGER_THAN_WORDS
    pattern = "".join(map(_escaped_or_not, secret))
    if not is_distinct:
        pattern = rf"(?<![\w$\[.-]){pattern}(?![\w-]|\.\d)"
    else:
        pattern += "|" + re.escape(base64.b64encode(secret.encode(errors="replace")).decode())
        head, tail = secret[:_FRAGMENT], secret[-_FRAGMENT:]
        if re.fullmatch(r"[\w-]{20,}", secret):
            if looks_random(secret[: 2 * _FRAGMENT]):
                pattern += rf"|{head}[\w-]*"
            if looks_random(tail):
                pattern += rf"|(?<![\w-])[\w-]*{tail}"
    replace = partial(re.compile(pattern).sub, lambda found: label)
    if is_distinct or (len(secret) >= 6 and not (secret.isalpha() or secret.isdecimal())):
        return replace
    context = _AFTER_ERROR_WORDS if len(secret) >= 8 else _AFTER_LOGIN_WORDS
    return partial(context.sub, lambda found: replace(found[0]))


def _escaped_or_not(character: str) -> str:
    """Return a pattern for a character, plain or as repr, JSON, a URL, HTML or a shell has it."""
    if character.isascii() and character.isalnum():
        return character
    escapes = r"(?:%(?:25)?\w\w|\\{1,8}x\w\w){1,4}|(?:\\{1,8}u\w{4}){1,2}|&#?\w{2,6};"
    if character.isspace():
        escapes += r"|\\{1,8}[nrt]|\+"
    if character == "'":
        escapes += r"""|'"'"'|'\\''"""
    return rf"(?:{escapes}|\\{{0,8}}{re.escape(character)})"
