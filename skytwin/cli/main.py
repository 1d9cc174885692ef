"""The `skytwin` command. Each subcommand imports its heavy parts only when it runs."""

import io
import logging
import os
import stat
import sys
from contextlib import suppress
from typing import Annotated, Any

import typer

from skytwin.cli.commands import CommandGroup
from skytwin_core.utils.errors import SkyTwinError
from skytwin_core.utils.redaction import redact_streams

app = typer.Typer(
    cls=CommandGroup,
    help="See why a drone policy failed, in a 3D twin of the place where it flew.",
    epilog="Start with: skytwin demo. Add --debug to any command to see a traceback.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode="markdown",
    context_settings={"help_option_names": ["-h", "--help"]},
)


def _print_version(is_wanted: bool) -> None:
    if is_wanted:
        from importlib.metadata import version

        typer.echo(f"skytwin {version('skytwin')}")
        raise typer.Exit


@app.callback()
def _global_options(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Print the version and exit.")
    ] = False,
) -> None:
    pass


def main() -> None:
    """Run the command. Exit with 0 if all the work was done, 1 if part of it was, and 2 if none."""
    _ignore_closed_pipes()
    redact_streams()
    arguments = [word for word in sys.argv[1:] if word != "--debug"]
    debug = len(arguments) < len(sys.argv[1:])
    log = logging.getLogger("skytwin")
    log.addHandler(_Terminal())
    log.setLevel(logging.DEBUG if debug else logging.INFO)
    log.propagate = False
    try:
        app(arguments, prog_name="skytwin")
    except SystemExit as leaving:
        _leave_any_hung_policy(leaving.code)
        raise
    except Exception as error:
        if debug:
            raise
        from skytwin.cli.commands.examples import hint_for_missing

        log.error("Error: %s", _explain(error))
        if hint := hint_for_missing(arguments):
            log.info("%s", hint)
        sys.exit(2)


def _leave_any_hung_policy(status: object) -> None:
    """Exit at once if a policy hangs. An ordinary exit would wait for the threads it started."""
    # Importing it would load numpy and much else, even for --help. Unloaded, it ran no policy.
    watchdog = sys.modules.get("skytwin_hil.policies.watchdog")
    if watchdog and watchdog.a_policy_hangs():
        sys.stdout.flush()
        sys.stderr.flush()
        os._exit(status if isinstance(status, int) else 1)


def _explain(error: Exception) -> str:
    if isinstance(error, SkyTwinError):
        return str(error)
    if isinstance(error, OSError) and error.filename:
        return f"{error.filename}: {error.strerror}."
    return f"{type(error).__name__}: {error}. This was not expected; --debug shows where."


class _Terminal(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        from skytwin_core.utils.progress import console, printable

        style = {logging.ERROR: "red", logging.WARNING: "yellow"}.get(record.levelno)
        console.print(printable(self.format(record)), style=style)


class _Pipe(io.FileIO):
    def write(self, data: Any, /) -> int:
        try:
            return super().write(data)
        except BrokenPipeError:
            return len(data)


def _ignore_closed_pipes() -> None:
    """Let the command go on, and keep its status, when a reader such as `head` closes the pipe."""
    for name in ("stdout", "stderr"):
        stream = getattr(sys, name)
        with suppress(AttributeError, OSError):  # It may be closed, or be no file.
            if stat.S_ISFIFO(os.fstat(stream.fileno()).st_mode):
                pipe = io.BufferedWriter(_Pipe(stream.fileno(), "w", closefd=False))
                text = io.TextIOWrapper(pipe, stream.encoding, stream.errors, line_buffering=True)
                setattr(sys, name, text)
