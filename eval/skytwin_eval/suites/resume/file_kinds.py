"""Which of the files around a policy decide how it flies, and which are keys, logs or libraries."""

import json
import re
import sysconfig
from contextlib import suppress
from functools import cache
from pathlib import Path

from skytwin_core.utils.secret_detection import Secrecy, secrecy_of, without_evident_secrets
from skytwin_eval.suites.resume.digests import digest_of, file_digest

ABSENT = "absent"
NATIVE_WEIGHTS = (
    *(".pt", ".pth", ".pt2", ".ts", ".jit", ".safetensors", ".onnx", ".engine", ".plan"),
    *(".h5", ".hdf5", ".keras", ".tflite", ".pb", ".gguf", ".caffemodel", ".weights"),
)
"""Libraries may read these in C, where Python does not see it."""

_WEIGHTS = (*NATIVE_WEIGHTS, ".ckpt", ".bin", ".npy", ".npz", ".pkl", ".msgpack", ".joblib")
_NUMBERED_CHECKPOINT = re.compile(r"((checkpoint|ckpt|step|epoch|model|v)[-_]?)?\d+")
_SYSTEM = ("/proc/", "/sys/", "/dev/", "/etc/", "/usr/share/", "/usr/lib/", "/System/")
_BY_PRODUCT = re.compile(
    r"/(__pycache__|\.triton|torchinductor_[^/]*)/|/events\.out\.[^/]*$|\.(log|lock|tmp|pyc)$"
)
_KEY_FILE = re.compile(r"\.env(\..*)?|.*\.(env|pem|key|netrc)|(.*[-_.])?(key|token)(\.\w+)?")
_INSTALLED = re.compile(r"(.*?/(?:site|dist)-packages)/([^/]+)")
_STANDARD_LIBRARY = sysconfig.get_path("stdlib")
_MOST_TEXT_BYTES = 2**17


def is_weights(path: Path) -> bool:
    return path.suffix.lower() in _WEIGHTS


def is_library(file: str) -> bool:
    """Return whether a file belongs to a library. Code installed from a checkout does not."""
    if installed := _INSTALLED.match(file):
        return installed[2] not in _installed_from_source(installed[1])
    return file.startswith(("<", f"{_STANDARD_LIBRARY}/"))


def may_decide_flights(path: Path) -> bool:
    """Return False for the system's files, logs, compilers' caches and files that hold a key."""
    if str(path).startswith(_SYSTEM) or _BY_PRODUCT.search(str(path)):
        return False
    holds_key = _KEY_FILE.fullmatch(path.name.lower()) or secrecy_of(path.stem) is Secrecy.CERTAIN
    return not holds_key or is_weights(path) or path.suffix == ".py"


def content_digest(path: Path) -> str:
    """Return a digest of a file without its secrets, or of a folder's list of checkpoints."""
    if path.is_dir():
        entries = path.iterdir()
        names = (e.name for e in entries if is_weights(e) or _NUMBERED_CHECKPOINT.fullmatch(e.name))
        return digest_of(sorted(names))
    with suppress(OSError, UnicodeError):
        if path.is_file() and path.stat().st_size < _MOST_TEXT_BYTES and not is_weights(path):
            return digest_of(without_evident_secrets(path.read_bytes().decode()))
    try:
        return file_digest(path)
    except OSError:
        return ABSENT


@cache
def _installed_from_source(site: str) -> set[str]:
    """Return the top-level names of what pip installed from a folder or a repository."""
    names: set[str] = set()
    for origin in Path(site).glob("*.dist-info/direct_url.json"):
        with suppress(OSError, ValueError):
            is_ours = origin.parent.name.startswith("skytwin-")
            if not is_ours and "archive_info" not in json.loads(origin.read_bytes()):
                lines = origin.with_name("RECORD").read_text().splitlines()
                names |= {re.split("[/,]", line)[0] for line in lines}
    return names
