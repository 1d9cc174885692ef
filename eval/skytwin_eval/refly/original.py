"""The flight that is to be flown again: where it lies, and which part of it can be."""

from dataclasses import dataclass, replace

import numpy as np

from skytwin_core.geometry.polyline import runs_of
from skytwin_core.utils.arrays import Bools, Floats
from skytwin_core.utils.errors import SkyTwinError
from skytwin_hil.vehicles.setpoint_generator import TICK_S
from skytwin_replay.analysis.gap.distance import known_at
from skytwin_replay.episode.episode import Episode
from skytwin_replay.episode.scoring_config import ScoringConfig
from skytwin_replay.episode.trajectory import LoggedSetpoints, Trajectory
from skytwin_replay.readers.base import LoadOptions
from skytwin_replay.readers.logs.tracks import latest
from skytwin_replay.runs.addresses import sources_at
from skytwin_replay.runs.flight_logs import with_scene_and_reference
from skytwin_scene.scene import Scene

LONGEST_HOURS = 4

_SHORTEST_S = 2.0
_STREAM_GAP_S = 3.0
"""A moving setpoint that is older than this has stopped coming. A fixed one still holds."""
_OFF_THE_GROUND_M = 0.3
_LANDED_M = 1.0
_CLEAR_M = ScoringConfig.body_radius_m + 0.2

Span = tuple[float, float]


@dataclass(frozen=True, eq=False)
class Original:
    """A recorded flight in its scene. All times are on its own clock."""

    address: str
    name: str
    episode: Episode
    scene: Scene | None
    track: Trajectory
    setpoints: LoggedSetpoints
    span_s: Span
    notes: tuple[str, ...]


def open_original(address: str, options: LoadOptions, within_s: Span | None = None) -> Original:
    """Return the one flight with setpoints at an address, and its longest stretch in the air."""
    sources, _ = sources_at(address, options)
    with_setpoints = (
        (own, source.name, episode, setpoints)
        for own, source in sources.items()
        if (setpoints := _setpoints_of(episode := source.read()))
    )
    if (found := next(with_setpoints, None)) is None:
        raise SkyTwinError(
            f"{address}: it holds no setpoints of position or velocity, so there is nothing to fly "
            "again. A flight by hand has none, and nor has a bare track."
        )
    if other := next(with_setpoints, None):
        raise SkyTwinError(
            f"{address}: several flights there have setpoints. Name one, such as {found[0]} or "
            f"{other[0]}."
        )
    own, name, recorded, _ = found
    episode = with_scene_and_reference(recorded, options)
    scene = options.scenes.find(episode.scene, episode.scene_source)
    setpoints, track = _setpoints_of(episode), episode.best_track
    if not (setpoints and track and episode.flown and recorded.flown):
        raise SkyTwinError(f"{address}: it has no valid position in flight to compare with.")
    start_s, end_s = _aloft_s(recorded, recorded.flown)
    start_s, end_s = np.clip([start_s, end_s], *(within_s or (-np.inf, np.inf)))
    if end_s - start_s > LONGEST_HOURS * 3600:
        raise SkyTwinError(
            f"{address}: it lasts over {LONGEST_HOURS} hours, the limit. Choose a part with --span."
        )
    t_s = np.arange(start_s, end_s + 1e-6, TICK_S)
    usable = _usable(t_s, episode, track, setpoints) & _between_ends_clear(t_s, track, scene)
    spans_s = [(float(t_s[first]), float(t_s[end - 1])) for first, end in runs_of(usable)]
    spans_s = [span_s for span_s in spans_s if span_s[1] - span_s[0] >= _SHORTEST_S]
    if not spans_s:
        raise SkyTwinError(_why_no_stretch(address, episode.flown, scene, within_s))
    longest_s = max(spans_s, key=lambda span_s: span_s[1] - span_s[0])
    notes = _on_others([span_s for span_s in spans_s if span_s != longest_s])
    notes += tuple(note for note in episode.notes if note not in recorded.notes)
    if setpoints.are_waypoints:
        notes += (
            "The log holds only the waypoints that the autopilot made for. The twin gets each as a "
            "setpoint, so the gap includes how the original planned its way and its speed.",
        )
    if episode.nominal_clock:
        notes += ("The original has no clock, so each of its steps takes a nominal time.",)
    return Original(own, name, episode, scene, track, setpoints, longest_s, notes)


def _setpoints_of(episode: Episode) -> LoggedSetpoints | None:
    if episode.logged_setpoints:
        given = episode.logged_setpoints
        start_s, end_s = episode.scored_span_s
        if (given.is_whole & (given.t_s >= start_s) & (given.t_s <= end_s)).any():
            # Each is stamped as it arrives, and is then followed for about a tick.
            return replace(given, t_s=given.t_s + TICK_S / 2)
    if episode.sent and not episode.nominal_clock:
        # Each was followed during the tick that ends at its stamp.
        return LoggedSetpoints.of_track(replace(episode.sent, t_s=episode.sent.t_s - TICK_S / 2))
    asked = episode.commanded or episode.sent
    return LoggedSetpoints.of_track(asked) if asked and asked.valid.any() else None


def _aloft_s(episode: Episode, flown: Trajectory) -> Span:
    """Return when a flight was in the air. The twin takes off and lands in its own way."""
    info, z_m = episode.metadata.log, flown.positions_m[:, 2]
    first, last = 0, len(flown) - 1
    ground_z_m = info.ground_z_m if info else None
    if ground_z_m is not None:
        first = int(np.argmax(z_m > ground_z_m + _OFF_THE_GROUND_M))
        if z_m.max() <= ground_z_m + _OFF_THE_GROUND_M:
            return float(flown.t_s[0]), float(flown.t_s[0])
    was_disarmed = info is not None and any(event.kind == "disarmed" for event in episode.events)
    if was_disarmed or (ground_z_m is not None and z_m[-1] < ground_z_m + _OFF_THE_GROUND_M):
        # A barometer drifts, so the last height can be above the ground or under it.
        is_near = ground_z_m is not None and abs(z_m[-1] - ground_z_m) < _LANDED_M
        landed_z_m = max(z_m[-1], ground_z_m or 0.0) if is_near else z_m[-1]
        last = int(np.flatnonzero(z_m > landed_z_m + _OFF_THE_GROUND_M).max(initial=first))
    return float(flown.t_s[first]), float(flown.t_s[last])


def _usable(t_s: Floats, episode: Episode, track: Trajectory, given: LoggedSetpoints) -> Bools:
    """Return the times that have a position and a setpoint, and no jump of the estimate."""
    rows = latest(t_s, given.t_s)
    age_s = t_s - given.t_s[rows]
    is_moving = np.nan_to_num(given.velocities_m_s[rows]).any(axis=1)
    # A log that streams its setpoints has none while they are silent, as in a flight by hand.
    is_streamed = len(given.t_s) > 1 and np.median(np.diff(given.t_s)) < 1.0
    is_stale = (age_s > _STREAM_GAP_S) & (is_moving | is_streamed)
    usable = given.is_whole[rows] & (age_s >= -2 * TICK_S) & ~is_stale & known_at(track, t_s)
    if (estimate := episode.estimated) and episode.metadata.log:
        usable &= known_at(estimate, t_s)
    return np.asarray(usable)


def _between_ends_clear(t_s: Floats, track: Trajectory, scene: Scene | None) -> Bools | bool:
    """Return the times from when it first has room around it, to when it last has."""
    if scene is None or scene.mesh is None:
        return True
    is_clear = scene.mesh.clearance_m(track[track.valid].positions_at(t_s)) >= _CLEAR_M
    return np.asarray((is_clear.cumsum() > 0) & (is_clear[::-1].cumsum() > 0)[::-1])


def _why_no_stretch(
    address: str, flown: Trajectory, scene: Scene | None, given: Span | None
) -> str:
    text = f"{address}: it has no {_SHORTEST_S:g} s in the air with setpoints and a valid position"
    if given:
        return (
            f"{text} within --span. Its flight is from {flown.t_s[0]:.1f} to {flown.t_s[-1]:.1f} s."
        )
    if scene and scene.mesh:
        return f"{text}, {_CLEAR_M:g} m clear of the mesh. Try it without --scene."
    return f"{text}."


def _on_others(spans_s: list[Span]) -> tuple[str, ...]:
    if not spans_s:
        return ()
    some = ", ".join(f"{start_s:.1f}:{end_s:.1f}" for start_s, end_s in spans_s[:5])
    return (
        "Its setpoints or its position break off, and only the longest stretch was flown. Give "
        f"--span for another: {some}.",
    )
