"""Telling a secret from an ordinary value, by its name and by how it looks."""

import re
from collections.abc import Iterator
from enum import IntEnum
from functools import lru_cache

HIDDEN = "[secret]"

_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+")
_CERTAIN = re.compile(
    r"(api|access|secret|private|subscription|licen[cs]e|auth|master|signing) ?keys?\b"
    r"|\b(api|access|auth|bearer|refresh|session|hf|hub|oauth) ?token\b"
    r"|\b(open ?ai|anthropic|claude|gemini|google|azure|aws|groq|mistral|cohere|together|wandb"
    r"|dashscope|deepseek|openrouter|replicate|hugging ?face|git ?hub|git ?lab|slack|hf"
    r"|client|app|service|server|account) ?(keys?|token|pat)$"
    r"|secrets?\b|pass ?(words?|wd|phrase|code)\b|\b(pwd|pw|pass)$"
    r"|\b(credentials?|creds|authori[sz]ation|bearer|cookies?|jwt)\b"
)
_POSSIBLE = re.compile(r"(keys?|tokens?)\b|\b(auth|authentication|login|pat|sig|signature|sas)\b")
_ABOUT_A_SECRET = re.compile(
    r"\b(file|path|dir|folder|env|var|variable|name|url|uri|type|mode|method|header|prefix|sock"
    r"|field|length|count|size|id|hash|frames?|user|username)$"
)
_ORDINARY = re.compile(
    r"\b(eos|bos|pad|unk|sep|cls|mask|stop|start|end|special|max|image|obs|observation|state"
    r"|action|camera|sort|cache|dict|task|public) (keys?|tokens?)$"
    r"|\b(norm|unnorm|stats|dataset|checkpoint|ckpt|weights|input|output|prompt) keys?$"
    r"|^(first|second|forward|backward|render|low|high|single|multi|two) pass$"
)
_RUN = re.compile(r"[A-Za-z0-9]{8,}")
_NUMBERED_WORD = re.compile(r"[A-Za-z]{1,13}\d{0,3}|20\d\d[01]\d[0-3]\d|(?:[A-Z]?[a-z]{3,12}){2,4}")
_NUMBER = re.compile(r"[-+.\deE]+")
_PATH = re.compile(r"(~|\.{0,2})(/[\w.@ -]+)+\.\w{1,11}")

_ISSUED = re.compile(
    r"(?<![\w-])(?:(?:sk|pk|xai|xox[abprs]|glpat|nvapi)-(?=[\w-]{0,40}[A-Za-z0-9]{12})[\w-]{16,}"
    r"|(?:hf|gh[pousr]|gsk|r8|sk_live|sk_test)_[A-Za-z0-9]{20,}|github_pat_\w{20,}"
    r"|AIza[\w-]{30,}|A[KS]IA[A-Z0-9]{16}\b|eyJ[\w-]{8,}\.[\w-]{8,}\.[\w-]*)"
)
"""Keys that their issuers mark with a prefix."""
_PEM = re.compile(r"-----BEGIN [A-Z ]*PRIVATE KEY-----(?:[^-]|-(?!-))*(?:-----END [A-Z ]*-----)?")
_LOGINS = (
    re.compile(r"""://[^\s/:@'"]*:([^\s/'"]+)@"""),
    re.compile(r"""(?<!\S)(?:-u|--user)[ =]['"]?[^\s/:@'"$]+:(?!\d+\b)([^\s'"$]{6,})"""),
)
_IN_AN_ADDRESS = re.compile(r"""\b(?:https?|wss?)://([^\s'"?#]+)""")
_LONG_PART = re.compile(r"(?<![^/:])[\w-]{20,}(?![^/@])")
_SCHEME = re.compile(r"\b(?:Bearer|Basic|Api-Key|Token) +([\w.~+/=-]{8,})", re.IGNORECASE)
_ASSIGNED = re.compile(
    r"""(?<![\w-])(?=(-{0,2}[A-Za-z][\w-]{1,60})(\\?['"]?[ \t]*[:=][ \t]*|['"], *| +)(\\?['"])?)"""
)
"""A name, the sign after it, and the quote that opens its value."""
_VALUE = re.compile(r"""[^\s'"\\&,;(){}\[\]<>$]+""")


class Secrecy(IntEnum):
    """How surely a name says that its value is a secret."""

    ORDINARY = 0
    POSSIBLE = 1
    """Such as `key`, which may as well pick an entry of a table. The value decides."""
    CERTAIN = 2


@lru_cache(maxsize=4096)
def secrecy_of(name: str) -> Secrecy:
    """Classify a name by its words, so that `apiKey`, `X-API-KEY` and `api_key_2` are alike."""
    words = " ".join(_WORD.findall(name)).lower()
    if _ORDINARY.search(words):
        return Secrecy.ORDINARY
    if _CERTAIN.search(words):
        return Secrecy.POSSIBLE if _ABOUT_A_SECRET.search(words) else Secrecy.CERTAIN
    is_possible = _POSSIBLE.search(words) and not _ABOUT_A_SECRET.search(words)
    return Secrecy.POSSIBLE if is_possible else Secrecy.ORDINARY


def looks_random(text: str) -> bool:
    """Return whether a part of the text is no word, as in a generated key."""
    return any(not _NUMBERED_WORD.fullmatch(run) for run in _RUN.findall(text))


def is_secret(value: str, secrecy: Secrecy) -> bool:
    """Return whether the whole value is a secret. The path of a file that holds one is not."""
    if not value.strip() or _PATH.fullmatch(value):
        return False
    is_key = secrecy is Secrecy.POSSIBLE and looks_random(value) and not _NUMBER.fullmatch(value)
    return is_key or secrecy is Secrecy.CERTAIN


def secret_spans(text: str) -> list[tuple[int, int]]:
    """Return the start and end of each evident secret in the text, sorted and not overlapping.

    A secret is evident in an address, a header, a command line or an assignment, or if it has an
    issuer's prefix.
    """
    spans = [found.span() for shape in (_ISSUED, _PEM) for found in shape.finditer(text)]
    spans += [found.span(1) for shape in _LOGINS for found in shape.finditer(text)]
    spans += [found.span(1) for found in _SCHEME.finditer(text) if looks_random(found[1])]
    spans += _assigned_secrets(text)
    for address in _IN_AN_ADDRESS.finditer(text):
        parts = _LONG_PART.finditer(address[1])
        at = address.start(1)
        spans += [(at + p.start(), at + p.end()) for p in parts if _is_key_in_address(p[0])]
    merged: list[tuple[int, int]] = []
    for start, end in sorted(spans):
        if merged and start <= merged[-1][1]:
            merged[-1] = merged[-1][0], max(end, merged[-1][1])
        else:
            merged.append((start, end))
    return merged


def without_evident_secrets(text: str) -> str:
    """Return the text with `HIDDEN` in each of its `secret_spans`."""
    pieces, done = [], 0
    for start, end in secret_spans(text):
        pieces += [text[done:start], HIDDEN]
        done = end
    return "".join([*pieces, text[done:]])


def _assigned_secrets(text: str) -> Iterator[tuple[int, int]]:
    """Yield the span of each secret that follows its name, as in `token=…` or `--key …`."""
    read_to = 0
    for found in _ASSIGNED.finditer(text):
        name, sign, _ = found.groups()
        is_assignment = name.startswith("-") or sign.strip("\\'\", \t")
        if found.start() < read_to or not (is_assignment and secrecy_of(name)):
            continue
        if value := _VALUE.match(text, max(found.end(2), found.end(3))):
            read_to = value.end()
            if is_secret(value[0], secrecy_of(name)) and _is_no_prose(found, value[0]):
                yield value.span()


def _is_no_prose(found: re.Match[str], value: str) -> bool:
    """Return whether a value is a secret, and not a word as in `the password: ask the pilot`."""
    name, sign, quote = found.groups()
    is_flag = name.startswith("-")
    is_in_query = found.string[found.start() - 1 : found.start()] in ("?", "&")
    if name.lower() == "key" and not is_in_query and len(value) <= 16:
        return False  # An episode's own key, in a table or in JSON.
    is_code = is_in_query or is_flag or bool(quote) or (sign == "=" and name.isupper())
    return looks_random(value) or (is_code and len(value) >= 6 and value[0] not in "-/")


def _is_key_in_address(part: str) -> bool:
    """Return whether a URL's part has a long random run. A model's name or a commit is no key."""
    if re.fullmatch(r"[0-9a-f]{40}", part):
        return False
    return any(len(run) >= 16 and looks_random(run) for run in _RUN.findall(part))
