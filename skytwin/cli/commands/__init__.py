"""The commands, a module for each. Only the one that is run is imported."""

import pkgutil
from typing import Any

from typer import Typer
from typer.main import get_group

from skytwin.cli.commands.usage import PlainHelpCommand, PlainHelpGroup

COMMANDS = {
    "demo": "demo:demo",
    "view": "view:view",
    "score": "score:score",
    "compare": "compare:compare",
    "export": "export:export",
    "fly": "fly:fly",
    "sim": "sim:sim",
    "probe": "probe:probe",
    "eval": "eval:evaluate",
    "margins": "margins:margins",
    "refly": "refly:refly",
    "generate": "generate:generate",
    "serve-renders": "serve_renders:serve_renders",
    "doctor": "doctor:doctor",
    "examples": "examples:examples",
    "scene": "scene.group:app",
}
"""Each command's module in this folder and its function, in the order of `--help`."""


class CommandGroup(PlainHelpGroup):
    def list_commands(self, ctx: Any) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: Any, name: str) -> Any:
        # For an unknown name, typer suggests the nearest of the commands that are loaded.
        wanted = [name] if name in COMMANDS else COMMANDS
        app = Typer(rich_markup_mode=self.rich_markup_mode, pretty_exceptions_enable=False)
        for each in wanted:
            found = pkgutil.resolve_name(f"{__package__}.{COMMANDS[each]}")
            if isinstance(found, Typer):
                app.add_typer(found, name=each)
            else:
                app.command(each, cls=PlainHelpCommand)(found)
        self.commands.update(get_group(app).commands)
        return self.commands.get(name)
