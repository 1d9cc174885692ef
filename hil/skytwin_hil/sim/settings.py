"""What commands a simulation. A flight's spec holds it in the place of a policy."""

from typing import Annotated, Any

from pydantic import Field

from skytwin_core.utils.errors import SkyTwinError
from skytwin_core.utils.validation import validated
from skytwin_hil.vehicles import VEHICLES, is_real, not_from_here
from skytwin_hil.vehicles.airframe import Settings
from skytwin_replay.episode.config import ComponentConfig

PROGRAM = "program"
"""The kind that a spec's `policy` has when `sim` flies it."""
PORT, ADDRESS = "{port}", "{address}"
"""What a command may hold in the place of the autopilot's port, or its whole address."""
NO_INTERFACE = ComponentConfig("native", {"cameras": []})
NO_LATENCY = "A program keeps its own time, so it has no `latency_s`. Use `link.delay_s`."

_Metres = Annotated[float, Field(ge=-1e7, le=1e7)]


class SimSettings(Settings):
    run: Annotated[str, Field(pattern=r"^[^\x00]*\S[^\x00]*$")] | None = None
    """A shell command."""
    mission: str | None = None
    """The absolute path of a mission's file."""
    folder: str | None = None
    """Where the command runs. By default, in the working folder."""
    start_m: Annotated[list[_Metres], Field(min_length=2, max_length=3)] | None = None
    speed: Annotated[float, Field(ge=0.01, le=100)] = 1.0
    timeout_s: Annotated[float, Field(gt=0, le=1e6)] | None = None
    """In simulated time."""
    any_port: bool = False
    """Whether the program is told its port, and so can do without the usual one."""

    @property
    def needs_usual_port(self) -> bool:
        is_told = self.any_port or any(word in (self.run or "") for word in (PORT, ADDRESS))
        return not (is_told or self.mission)


def sim_config(where: object, **settings: Any) -> ComponentConfig:
    """Return the checked config of a program, a mission, or neither. None leaves a setting out."""
    given = {name: value for name, value in settings.items() if value is not None}
    if not str(given.get("run", "none")).strip():
        raise SkyTwinError(f"{where}: `run` is empty. Give a command, or leave it out.")
    checked = validated(SimSettings, given, where)
    if checked.run and checked.mission:
        raise SkyTwinError("--run and --mission each command the aircraft. Give one of them.")
    return ComponentConfig(PROGRAM, checked.model_dump(mode="json", exclude_defaults=True))


def sim_settings(config: ComponentConfig) -> SimSettings:
    return validated(SimSettings, config.settings, "The simulation")


def check_vehicle(kind: str) -> None:
    """Raise unless the kind of vehicle is a simulated autopilot that a program can connect to."""
    if is_real(kind):
        raise not_from_here(kind)
    if VEHICLES[kind].sim is None:
        able = [name for name, each in VEHICLES.available().items() if each.sim and not each.real]
        raise SkyTwinError(
            f"The {kind} vehicle has no autopilot for a program or a mission to command. "
            f"Choose from: {', '.join(able)}."
        )
