"""Joining the pieces of an autopilot's status texts."""

from skytwin_replay.episode.episode import Event

_PIECE_LETTERS = 50
_PAUSE_S = 0.2


class StatusTexts:
    """Joins texts that come in pieces of 50 letters.

    PX4 sends nothing after a last piece that is full, so a pause ends a text too.
    """

    def __init__(self) -> None:
        self.whole: list[Event] = []
        """Every finished text so far, as a `message` event."""
        self._text, self._heard_s = "", 0.0

    def add(self, now_s: float, piece: str, is_first: bool, is_last: bool) -> None:
        """Take a piece. The flags say whether it is known to begin or to end a text."""
        if is_first:
            self._finish()
        self._text, self._heard_s = self._text + piece, now_s
        if is_last or len(piece) < _PIECE_LETTERS:
            self._finish()

    def finish_if_paused(self, now_s: float) -> None:
        if now_s - self._heard_s > _PAUSE_S:
            self._finish()

    def _finish(self) -> None:
        text, self._text = self._text.strip(), ""
        if text:
            self.whole.append(Event(self._heard_s, "message", text))
