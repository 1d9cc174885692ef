"""The airframe file that a fit writes, and the vehicle file that flies it in the fitted wind."""

from pathlib import Path
from typing import Any

import tomlkit

from skytwin_core.files.outputs import Output, OutputKind
from skytwin_eval.refly.figures import AirframeFit
from skytwin_hil.vehicles import VEHICLES
from skytwin_replay.episode.config import ComponentConfig

_MARK = "# Written by `skytwin refly --fit`."
_KIND = OutputKind("a fit", "--out", lambda content: content[: len(_MARK)] == _MARK.encode())


class FitFiles:
    """The two files of a fit. They are checked at once, before anything flies."""

    def __init__(self, out: Path, stem: str, force: bool) -> None:
        self.airframe = Output(out / f"{stem}.airframe.toml", _KIND, force)
        self.vehicle = Output(out / f"{stem}.vehicle.toml", _KIND, force)
        self.airframe.check()
        self.vehicle.check()

    def write(self, fit: AirframeFit, vehicle: ComponentConfig) -> None:
        told = [
            f"# {name}: " + ("fitted." if each.why_unknown is None else "not determined, so kept.")
            for name, each in fit.figures.items()
        ]
        told.append("# The rest is kept too. A flight shows forces only as shares of the weight.")
        _write(self.airframe, told, fit.airframe.model_dump(mode="json"))
        autopilot = VEHICLES[vehicle.kind].autopilot
        program = autopilot.setting if autopilot else None  # A file may not name one.
        table = {key: value for key, value in vehicle.settings.items() if key != program}
        table = {"kind": vehicle.kind} | table | {"airframe": self.airframe.path.name}
        _write(self.vehicle, [], {key: value for key, value in table.items() if value is not None})


def _write(output: Output, comments: list[str], table: dict[str, Any]) -> None:
    with output.written() as partial:
        partial.write_text(
            "\n".join([_MARK, *comments, "", tomlkit.dumps(table)]), encoding="utf-8"
        )
