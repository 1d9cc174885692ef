"""The one exception that users are meant to see."""

import re

from skytwin_core.utils.redaction import redacted

_ENDLESS_WORD = re.compile(r"\S{1000,}")


class SkyTwinError(Exception):
    """Input that cannot be used. The message names the file or setting, the cause and a remedy."""

    def __init__(self, *details: object) -> None:
        super().__init__(*(redacted(d) if isinstance(d, str) else d for d in details))

    def __str__(self) -> str:
        """Return the message with very long words shortened, as it may quote a damaged file."""
        return _ENDLESS_WORD.sub(
            lambda word: f"{word[0][:200]}…{word[0][-100:]}", super().__str__()
        )
