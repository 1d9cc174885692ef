"""The `Flight` that is given a recorded flight's setpoints in place of a policy's actions."""

from dataclasses import replace
from pathlib import Path

from skytwin_core.utils.validation import plain
from skytwin_eval.refly.original import Original
from skytwin_eval.refly.setpoints import Rates, SetpointSeries, run_up_to, series_of
from skytwin_hil.flight.episode_setup import EpisodeSetup
from skytwin_hil.flight.flight import Flight
from skytwin_hil.vehicles.base import Vehicle, VehicleContext
from skytwin_hil.vehicles.offboard.operator import Operator
from skytwin_hil.vehicles.setpoint_generator import TICK_S
from skytwin_replay.analysis.result import content_key
from skytwin_replay.episode.config import ComponentConfig, FlightSpec
from skytwin_replay.episode.episode import NOMINAL_STEP_S
from skytwin_replay.episode.metadata import ReflyInfo
from skytwin_scene.scene import Scene

_NOWHERE = Scene(name="", source="")
_TICKS_IN_A_STEP = round(NOMINAL_STEP_S / TICK_S)


class Reflight(Flight):
    """One flight of an original's setpoints. Call `fly` once."""

    def __init__(
        self,
        original: Original,
        rates: Rates,
        vehicle: ComponentConfig,
        path: Path,
        seed: int = 0,
    ) -> None:
        self._original, self._series = original, series_of(original, rates)
        self._track = original.track[original.track.valid]
        start, self._run_up = run_up_to(original)
        episode, scene = original.episode, original.scene or _NOWHERE
        # With the same key, `compare` pairs it with its original.
        task = replace(episode.task, key=episode.task.key or content_key(episode))
        spec = FlightSpec(
            scene.source,
            original.address,
            ComponentConfig("native", {"cameras": [], "step_budget": len(self._series)}),
            seed=seed,
            policy=ComponentConfig("refly"),
            vehicle=vehicle,
            body_radius_m=episode.metadata.flown.body_radius_m,
            rules=episode.metadata.flown.rules,
            frames="none",
        )
        setup = EpisodeSetup(task, start, notes=original.notes)
        super().__init__(spec, path, scene=scene, task=setup)

    def fly(self) -> Path:
        """Fly every setpoint, unless something ends the flight first. Return the episode's file."""
        with self:
            first, *others = self._vehicle.start(self.target, 0.0)
            info = ReflyInfo(self._original.address, self._original.span_s)
            self._vehicle.facts["refly"] = plain(info)
            assert self.path is not None
            self.path = self._begin_file(self.path, first)
            self._record_samples([first, *others])
            for tick in range(len(self._run_up)):
                if self.ending is None:
                    self._fly_tick(self._run_up, tick)
            if self.ending is None:
                self._has_begun = True
                self._fly_series()
            self.abort("stop", "The original's setpoints ended.")
        return self.path

    def _fly_series(self) -> None:
        series, start_s, steps, tick = self._series, self._now.t_s, 0, 0
        self._record_original(start_s)
        first = series.at(0, self._now).pose
        self._recorder.step(start_s, 0, first, start_s, series.has_position(0))
        while self.ending is None and tick < len(series):
            before_s, has_position = self._now.t_s, series.has_position(tick)
            self._fly_tick(series, tick)
            self._record_original(start_s)
            # An autopilot's ticks are whole steps of its own, so its clock says which is next.
            tick = max(round((self._now.t_s - start_s) / TICK_S), tick + 1)
            if tick // _TICKS_IN_A_STEP > steps or tick >= len(series) or self.ending:
                steps, now_s = steps + 1, self._now.t_s
                self._recorder.step(now_s, steps, self.target, (before_s + now_s) / 2, has_position)

    def _fly_tick(self, series: SetpointSeries, tick: int) -> None:
        setpoint = series.at(tick, self._now)
        self.target = setpoint.pose
        self._record_samples(self._until_contact(self._vehicle.follow(setpoint)))

    def _record_original(self, start_s: float) -> None:
        then_s = self._original.span_s[0] + self._now.t_s - start_s
        self._recorder.original(self._now.t_s, self._track.pose_at(then_s))

    def _make_vehicle(self, context: VehicleContext, operator: Operator | None) -> Vehicle:
        # Where there is no mesh, an autopilot takes off from a floor below this route.
        return super()._make_vehicle(replace(context, route_m=self._track.positions_m), None)
