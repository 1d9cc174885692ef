"""`skytwin fly`."""

from pathlib import Path
from typing import Annotated

from typer import Option

from skytwin.commands import inputs


def fly(
    scene: Annotated[str, Option(metavar="S", help=inputs.SCENE_HELP)],
    task: Annotated[str, Option(metavar="T")],
    out: Annotated[Path, Option(metavar="DIR")],
    seed: int = 0,
) -> None:
    """Fly the expert in a scene, and record the episode."""
    from skytwin_hil.driver import drive
    from skytwin_hil.flight import Flight
    from skytwin_hil.policies.expert import Expert
    from skytwin_hil.spec import FlightSpec

    drive(Flight(FlightSpec(scene, task, seed), out / f"{task}-{seed}.mcap"), Expert())
