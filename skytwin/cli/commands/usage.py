"""How `--help` shows every command: as it is typed, and not in Python's types."""

from typing import Any

from typer.core import TyperArgument, TyperCommand, TyperGroup


class PlainHelpCommand(TyperCommand):
    def get_params(self, ctx: Any) -> Any:
        return _untyped(super().get_params(ctx))

    def collect_usage_pieces(self, ctx: Any) -> list[str]:
        arguments = (each for each in self.params if isinstance(each, TyperArgument))
        return [*(each.metavar or str(each.name).upper() for each in arguments), "[OPTIONS]"]


class PlainHelpGroup(TyperGroup):
    def get_params(self, ctx: Any) -> Any:
        return _untyped(super().get_params(ctx))


def _untyped(parameters: list[Any]) -> list[Any]:
    """Hide the types that newer typers print, as in `PATH <list[Path]>` and `--arm <bool>`."""
    for parameter in parameters:
        if isinstance(parameter, TyperArgument) or parameter.is_flag:
            parameter.display_type_rich = lambda ctx: None
    return parameters
