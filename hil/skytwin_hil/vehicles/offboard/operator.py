"""The person who is responsible for a real aircraft."""

import sys
from typing import Protocol

from skytwin_core.utils.errors import SkyTwinError


class Operator(Protocol):
    @property
    def dry_run(self) -> bool:
        """Whether they only want to watch, with nothing commanded."""

    def tell(self, text: str) -> None: ...

    def agrees(self, question: str, word: str) -> bool:
        """Ask the question, and return whether they answered with this word."""


class Terminal:
    """An operator at a terminal.

    Answers are typed after the question is shown, so no file or pipe can give them.
    """

    def __init__(self, dry_run: bool) -> None:
        self.dry_run = dry_run
        if not dry_run and not (sys.stdin and sys.stdin.isatty()):
            raise SkyTwinError(
                "Arming needs a confirmation typed at a terminal, and this input is not one."
            )

    def tell(self, text: str) -> None:
        from skytwin_core.utils.progress import printable

        print(printable(text), file=sys.stderr, flush=True)

    def agrees(self, question: str, word: str) -> bool:
        import termios

        try:
            termios.tcflush(sys.stdin, termios.TCIFLUSH)
            print(
                f"{question} Type `{word}`, or Enter for no: ", end="", file=sys.stderr, flush=True
            )
            return sys.stdin.readline().strip().lower() == word
        except (KeyboardInterrupt, OSError, termios.error):
            return False
