"""All of `refly`: one flight of the original's setpoints, and with a fit a second one."""

import logging
from dataclasses import dataclass, replace
from pathlib import Path

from skytwin_core.utils.errors import SkyTwinError
from skytwin_eval.refly.figures import AirframeFit, FittedFigure, fit_airframe
from skytwin_eval.refly.files import FitFiles
from skytwin_eval.refly.fit import SHORTEST_S
from skytwin_eval.refly.flight import Reflight
from skytwin_eval.refly.original import Original, Span
from skytwin_eval.refly.parameters import (
    ParameterUse,
    parameter_use,
    recorded_parameters,
    with_parameters,
)
from skytwin_eval.refly.setpoints import Rates, rates_of
from skytwin_hil.flight.options import checked_vehicle
from skytwin_hil.flight.resolve import file_stem
from skytwin_hil.vehicles import VEHICLES, settings_of
from skytwin_hil.vehicles.airframe import load_airframe
from skytwin_replay.analysis.gap.distance import Gap, distances_over_time, gap_between
from skytwin_replay.analysis.gap.reflight import side_by_side
from skytwin_replay.analysis.gap.response import StepResponse
from skytwin_replay.episode.config import ComponentConfig
from skytwin_replay.episode.episode import Episode
from skytwin_replay.episode.mcap.reader import read_recording

log = logging.getLogger("skytwin")

FITTED_SHARE = 0.6
_FITS = {"airframe", "wind"}


@dataclass(frozen=True)
class Twin:
    """One flight of the twin, beside the original."""

    episode: str
    gap: Gap | None
    response: StepResponse | None
    ended_early: str | None
    """What ended it before the setpoints did. The gap is then of the time before, if any."""
    t_s: tuple[float, ...]
    distances_m: tuple[float, ...]
    """The distance from the original at each of those times, which count from the span's start."""


@dataclass(frozen=True)
class FitOutcome:
    """What was fitted on the first part of a flight, and how it did on the rest."""

    fitted_span_s: Span
    judged_span_s: Span
    figures: dict[str, FittedFigure]
    airspeed_m_s: float
    drag_is_split: bool
    wind: dict[str, float] | None
    airframe_file: str
    vehicle_file: str
    rms_before_m: float | None
    rms_after_m: float | None
    """The gap on the judged part. None for a flight that ended early."""
    twin: Twin


@dataclass(frozen=True)
class Refly:
    """What `refly` found. Spans are on the original's clock."""

    original: str
    vehicle: str
    span_s: Span
    feed_forward: Rates
    parameters: ParameterUse
    original_response: StepResponse | None
    twin: Twin
    fit: FitOutcome | None
    notes: tuple[str, ...]

    @property
    def is_whole(self) -> bool:
        return not (self.twin.ended_early or (self.fit and self.fit.twin.ended_early))


def refly_original(
    original: Original,
    vehicle: ComponentConfig,
    out: Path,
    *,
    fit: bool = False,
    own_parameters: bool = True,
    seed: int = 0,
    force: bool = False,
) -> Refly:
    """Fly an original's setpoints on a simulated vehicle, and record that in the folder `out`."""
    stem, rates = file_stem(original.name), rates_of(original)
    files = _fit_files(original, vehicle, out, stem, force) if fit else None
    recorded = recorded_parameters(original.episode)
    vehicle, taken = with_parameters(vehicle, recorded if own_parameters else {})

    def fly(config: ComponentConfig, name: str) -> Episode:
        return read_recording(Reflight(original, rates, config, out / f"{name}.mcap", seed).fly())

    before, outcome = fly(vehicle, f"{stem}-refly"), None
    if files:
        settings, (fitted_s, judged_s) = settings_of(vehicle), _parts_s(original)
        found = fit_airframe(original, fitted_s, load_airframe(settings.airframe), settings.wind)
        fitted = _fitted(vehicle, found)
        files.write(found, fitted)
        log.info("Flying it again, with the fitted airframe.")
        after = fly(fitted, f"{stem}-fitted")
        outcome = FitOutcome(
            fitted_s,
            judged_s,
            found.figures,
            found.airspeed_m_s,
            found.drag_is_split,
            found.wind,
            str(files.airframe.path),
            str(files.vehicle.path),
            _rms_after_m(before, judged_s[0] - fitted_s[0]),
            _rms_after_m(after, judged_s[0] - fitted_s[0]),
            _twin(after),
        )
    both = side_by_side(before)
    return Refly(
        original.address,
        vehicle.kind,
        original.span_s,
        rates,
        parameter_use(recorded, taken, before),
        both.original if both else None,
        _twin(before),
        outcome,
        original.notes,
    )


def _parts_s(original: Original) -> tuple[Span, Span]:
    start_s, end_s = original.span_s
    split_s = start_s + FITTED_SHARE * (end_s - start_s)
    return (start_s, split_s), (split_s, end_s)


def _fit_files(
    original: Original, vehicle: ComponentConfig, out: Path, stem: str, force: bool
) -> FitFiles:
    """Return the files of a fit, or raise if there can be none."""
    if not VEHICLES[vehicle.kind].settings.model_fields.keys() >= _FITS:
        raise SkyTwinError(
            f"The {vehicle.kind} vehicle has no airframe to fit. Use --vehicle quadrotor."
        )
    if (took_s := original.span_s[1] - original.span_s[0]) < SHORTEST_S / FITTED_SHARE:
        raise SkyTwinError(
            f"{original.address}: {took_s:.1f} s of it can be flown, and --fit needs "
            f"{SHORTEST_S / FITTED_SHARE:.1f} s."
        )
    return FitFiles(out, stem, force)


def _fitted(vehicle: ComponentConfig, fit: AirframeFit) -> ComponentConfig:
    settings = vehicle.settings | {"airframe": fit.airframe.model_dump(mode="json")}
    if fit.wind:
        settings["wind"] = settings.get("wind", {}) | fit.wind | {"from_s": 0.0}
    return checked_vehicle(replace(vehicle, settings=settings), "The fitted vehicle")


def _twin(episode: Episode) -> Twin:
    both, why = side_by_side(episode), None
    if not (both and both.is_whole):
        ending = (event.text for event in episode.events if event.kind == episode.ending)
        why = next(ending, None) or f"It ended with `{episode.ending}`."
    if not (both and episode.original and episode.flown):
        return Twin(str(episode.path), None, None, why, (), ())
    t_s, apart_m = distances_over_time(episode.original, episode.flown)
    series = (tuple(values.round(3).tolist()) for values in (t_s - t_s[0], apart_m))
    return Twin(str(episode.path), both.gap, both.twin, why, next(series), next(series))


def _rms_after_m(episode: Episode, since_s: float) -> float | None:
    """Return the gap of a whole flight from a time on, which counts from its start."""
    original, flown = episode.original, episode.flown
    if not (original and flown) or _twin(episode).ended_early:
        return None
    gap = gap_between(original[original.t_s >= original.t_s[0] + since_s], flown)
    return gap.rms_m if gap else None
