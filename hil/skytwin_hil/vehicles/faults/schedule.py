"""When each injected fault begins and ends, and the events that record it."""

import math
from collections.abc import Callable
from operator import attrgetter

from skytwin_hil.vehicles.faults.numbers import OUTAGES, SIZES
from skytwin_hil.vehicles.faults.settings import (
    BatterySettings,
    CameraFaults,
    FaultTable,
    MotorSettings,
    VehicleFaults,
)
from skytwin_replay.episode.episode import Event

_DELAY_GROWS_S_S = 0.25
_KIND = "fault_injected"
_BEGINS = "From now on: "

FaultClock = Callable[[], float]
"""It returns the seconds since the first step, which are negative before that step."""


class FaultSchedule:
    """The faults of one flight, with their clock and their seed. Call `begin` at the first step."""

    def __init__(self, settings: VehicleFaults, seed: int) -> None:
        self.settings, self.seed = settings, seed
        self._since_first_step: FaultClock = lambda: -math.inf
        # The flight itself records its cameras' faults, and a wind that always blew is no change.
        untold = ("camera",) if settings.wind.from_s else ("camera", "wind")
        names = (name for name in VehicleFaults.model_fields if name not in untold)
        changes = (event for name in names for event in changes_of(name, getattr(settings, name)))
        self._changes = sorted(changes, key=attrgetter("t_s"))
        self.is_timed = bool(self._changes) or self.has("camera")
        """Whether any fault depends on the faults' clock."""

    def begin(self, now_s: Callable[[], float]) -> None:
        """Start the faults' clock. `now_s` returns the simulation's time."""
        first_step_s = now_s()
        self._since_first_step = lambda: round(now_s() - first_step_s, 9)

    def time_s(self) -> float:
        """Return the seconds since the first step, which are negative before that step."""
        return self._since_first_step()

    def has(self, *tables: str) -> bool:
        """Return whether any of these tables injects anything."""
        return any(changes_of(name, getattr(self.settings, name)) for name in tables)

    def events(self, t_s: float) -> list[Event]:
        """Return the changes since the last call, dated on the episode's clock, now at `t_s`."""
        events, now_s = [], self.time_s()
        while self._changes and self._changes[0].t_s <= now_s:
            change = self._changes.pop(0)
            events.append(Event(t_s, change.kind, change.text, change.layer))
        return events


def changes_of(name: str, table: FaultTable) -> list[Event]:
    """Return an event for each change that a table makes, timed from the first step."""
    phrases, changes = [], []
    for field, value in table:
        key = f"{name}.{field}"
        if key in SIZES and (size := math.hypot(*value) if isinstance(value, tuple) else value):
            phrases.append(SIZES[key].phrase(size))
        elif key in OUTAGES and value and value.for_s:
            _, begins, ends = OUTAGES[key]
            changes += [(value.from_s, begins), (value.from_s + value.for_s, ends)]
    if phrases and isinstance(table, MotorSettings):
        phrases.append("on " + " and ".join(f"motor {number}" for number in table.rotors))
    if phrases:
        changes.append((table.from_s, f"{_BEGINS}{', '.join(phrases)}."))
    if isinstance(table, BatterySettings) and (table.drain_per_s or table.used == 1):
        lasts_s = (1 - table.used) / (table.drain_per_s or 1)
        changes.append((table.from_s + lasts_s, "The battery is empty, and the motors stop."))
    return [Event(t_s, _KIND, text, table.layer) for t_s, text in changes]


def later_faults(settings: CameraFaults) -> dict[str, str]:
    """Return the tables and outages that begin after the first step, by their events' texts."""
    found = {}
    for name, table in settings:
        if not isinstance(table, FaultTable):
            continue
        for change in changes_of(name, table) if table.from_s else ():
            if change.text.startswith(_BEGINS):
                found[change.text] = name
        for field, value in table:
            if (key := f"{name}.{field}") in OUTAGES and value and value.from_s and value.for_s:
                found[OUTAGES[key][1]] = key
    return found


def grown_delay_s(delay_s: float, since_s: float) -> float:
    """Return how much of a delay has built up, so long after it began.

    A delay that began at once would be a silence of that length, which is another fault.
    """
    return min(delay_s, _DELAY_GROWS_S_S * max(since_s, 0.0))
