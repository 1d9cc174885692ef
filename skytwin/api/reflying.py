"""Flying a recorded flight's setpoints again from Python: `refly`."""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from skytwin.api.loading import load_options
from skytwin.api.messages import REFLYING, in_python_terms
from skytwin_core.files.access import expanded
from skytwin_core.utils.errors import SkyTwinError
from skytwin_eval.refly.original import Span, open_original
from skytwin_eval.refly.study import Refly, refly_original
from skytwin_hil.flight.options import Choice, read_vehicle, vehicle_config
from skytwin_hil.vehicles import is_real, not_from_here
from skytwin_replay.episode.config import ComponentConfig

__all__ = ["refly"]


@in_python_terms(REFLYING)
def refly(
    log: str | Path,
    *,
    out: str | Path,
    vehicle: Choice = "quadrotor",
    scene: str | Path | None = None,
    fit: bool = False,
    span_s: Sequence[float] | None = None,
    log_parameters: bool = True,
    seed: int = 0,
    origin: Sequence[float] | None = None,
    heading: float | None = None,
    heights_from: str | float | None = None,
) -> Refly:
    """Give a simulated vehicle the setpoints of a log or an episode, and return the gap to it.

    The flight is recorded in the folder `out`. With `fit`, so are an airframe that is fitted to
    the first part of the log, and a second flight with that airframe.
    """
    config = simulated_vehicle(vehicle)
    options = load_options(scene=scene, origin=origin, heading=heading, heights_from=heights_from)
    original = open_original(str(log), options, checked_span_s(span_s))
    return refly_original(
        original, config, expanded(out), fit=fit, own_parameters=log_parameters, seed=seed
    )


def simulated_vehicle(choice: Choice, **flags: Any) -> ComponentConfig:
    """Return a vehicle's checked config. A real aircraft is refused before its settings are."""
    if is_real(kind := read_vehicle(choice)[0].kind):
        raise not_from_here(kind)
    return vehicle_config(choice, **flags)


def checked_span_s(given: Sequence[float] | str | None) -> Span | None:
    if given is None:
        return None
    with suppress(ValueError, TypeError):
        start_s, end_s = map(float, given.split(":") if isinstance(given, str) else given)
        if start_s < end_s:
            return start_s, end_s
    raise SkyTwinError("--span takes a start and a later end, in seconds on the log's clock.")
