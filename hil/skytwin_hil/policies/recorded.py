"""Flying the actions of an earlier episode again, without looking."""

from typing import Any

from pydantic import BaseModel, ConfigDict

from skytwin_core.geometry.transforms import wrap
from skytwin_core.utils.errors import SkyTwinError
from skytwin_hil.interfaces import flown_through
from skytwin_hil.policies.base import Answer, FlightAccess, Policy, PolicyKind
from skytwin_hil.policies.expert import Expert
from skytwin_hil.vehicles.errors import PolicyError
from skytwin_replay.episode.config import ComponentConfig
from skytwin_replay.episode.episode import Episode
from skytwin_replay.episode.task import Route
from skytwin_replay.readers.base import LoadOptions
from skytwin_replay.runs.addresses import source_at


class Settings(BaseModel):
    model_config = ConfigDict(extra="forbid")

    episode: str
    """`PATH`, or `PATH#NAME` where the path holds several."""


def make(settings: Settings, interface_kind: str) -> Policy:
    episode = _read(settings.episode)
    if not episode.decisions or episode.reported is not None:
        return RecordedSteps(episode)
    recorded_kind = flown_through(episode).kind
    if recorded_kind != interface_kind:
        raise SkyTwinError(
            f"{episode.path}: its actions are the {recorded_kind} interface's, not those of "
            f"{interface_kind}. Leave --interface out."
        )
    return RecordedActions(episode)


def interface_for(settings: Settings) -> ComponentConfig:
    return flown_through(_read(settings.episode))


class RecordedActions:
    """Repeats the actions that an episode recorded, each after its recorded latency."""

    def __init__(self, episode: Episode) -> None:
        self._decisions = {d.step: d for d in episode.decisions if d.action is not None}

    def start(self, observation: Any, flight: FlightAccess) -> None:
        self._flight, step = flight, flight.step_count
        earlier = [decided for decided in self._decisions if decided < step]
        if earlier and step not in self._decisions:
            raise SkyTwinError(
                f"The recorded episode has no action that begins at step {step}. "
                f"Give --step {max(earlier)}."
            )

    def act(self, observation: Any) -> Answer:
        step = self._flight.step_count
        if step not in self._decisions:
            raise PolicyError(f"The recorded episode has no action at step {step}.")
        decision = self._decisions[step]
        return Answer(decision.action, decision.reply, decision.latency_s or 0.0)

    def close(self) -> None:
        pass


class RecordedSteps(Expert):
    """Repeats an episode's moves from this flight's start, where only poses were recorded."""

    def __init__(self, episode: Episode) -> None:
        track = episode.commanded or episode.flown
        if track is None or episode.step_t_s is None or len(track) != len(episode.step_t_s):
            raise SkyTwinError(f"{episode.path}: it holds neither actions nor steps to fly again.")
        self._track = track

    def start(self, observation: Any, flight: FlightAccess) -> None:
        positions_m, yaw_rad = self._track.positions_m, self._track.yaw_rad
        row, here = min(flight.step_count, len(yaw_rad) - 1), flight.target
        self._route = Route(
            positions_m - positions_m[row] + here.position_m,
            wrap(yaw_rad - yaw_rad[row] + here.yaw_rad),
        )
        super().start(observation, flight)


def _read(address: str) -> Episode:
    return source_at(address, LoadOptions())[1].read()


KIND = PolicyKind(make=make, settings=Settings, interface=interface_for)
