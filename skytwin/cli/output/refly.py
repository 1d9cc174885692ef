"""What `refly` prints."""

import shlex
from pathlib import Path

import numpy as np

from skytwin.cli.output.console import NOT_KNOWN, Page
from skytwin_core.utils.text import count
from skytwin_eval.refly.parameters import ParameterUse
from skytwin_eval.refly.study import FitOutcome, Refly, Twin
from skytwin_replay.analysis.gap.reflight import gap_sentence, parting_sentence

_PARTS = 10
_BAR_WIDTH = 30
_RATES = {
    "logged": "Its setpoints came with the velocities and accelerations that the log holds.",
    "derived": "Velocities and accelerations were derived from its setpoints, and fed forward.",
    "none": "Its setpoints came with no feed-forward, as the original's seem to have.",
}
_FIGURES = {
    "thrust_to_weight": "thrust to weight",
    "drag_n": "drag at {fit.airspeed_m_s:.1f} m/s, N",
    "motor_lag_s": "motor lag, s",
    "wind_m_s": "steady wind, m/s",
}


def print_refly(found: Refly, out: Path) -> None:
    page, twin, (start_s, end_s) = Page(), found.twin, found.span_s
    page.heading(f"{Path(found.original).name} on {found.vehicle}: {start_s:.1f} to {end_s:.1f} s")
    page.say(_RATES[found.feed_forward])
    _print_parameters(page, found.parameters, found.vehicle)
    for note in found.notes:
        page.say(note, "yellow")
    if twin.gap:
        page.heading(gap_sentence(twin.gap))
        page.say(parting_sentence(twin.gap, start_s))
        page.say(f"Whatever the time, it kept {twin.gap.path_rms_m:.2f} m RMS from the path.")
    _print_ending(page, twin)
    if twin.gap:
        page.heading("The greatest distance in each part")
        _print_distances(page, twin, start_s)
        _print_responses(page, found)
    if found.fit:
        _print_fit(page, found.fit)
    page.say("")
    page.verbatim(f"See both flights: skytwin view {shlex.quote(str(out))}")


def _print_parameters(page: Page, use: ParameterUse, vehicle: str) -> None:
    if not use.recorded:
        page.say("It records no parameters.")
    elif not use.applied:
        page.say(f"Of its {count(use.recorded, 'parameter')}, {vehicle} took none.")
    else:
        page.say(f"Of its {count(use.recorded, 'parameter')}, {vehicle} took {len(use.applied)}:")
        page.say(" ".join(f"{n}={value:.4g}" for n, value in use.applied.items()), "dim", indent=2)
    if use.missing:
        page.say("This version of the autopilot lacks these, so its own defaults stand:", "yellow")
        page.say(" ".join(use.missing), "dim", indent=2)


def _print_ending(page: Page, twin: Twin) -> None:
    if twin.ended_early:
        when = f"after {twin.gap.duration_s:.1f} s" if twin.gap else "before the setpoints began"
        page.say(f"The twin's flight ended {when}. {twin.ended_early}", "red")


def _print_distances(page: Page, twin: Twin, start_s: float) -> None:
    t_s, distances_m = np.array(twin.t_s), np.array(twin.distances_m)
    rows, full_m = [], max(distances_m.max(), 1.0)
    for part in np.array_split(np.arange(len(t_s)), min(_PARTS, len(t_s))):
        most_m = distances_m[part].max()
        bar = "#" * round(_BAR_WIDTH * most_m / full_m)
        rows.append([f"{start_s + t_s[part[0]]:.1f}", f"{most_m:.2f}", bar])
    page.table(["from, s", "apart, m", ""], rows, words=(2,), folds=2)


def _print_responses(page: Page, found: Refly) -> None:
    responses = {"original": found.original_response, "twin": found.twin.response}
    responses |= {"fitted twin": found.fit.twin.response} if found.fit else {}
    known = {name: response for name, response in responses.items() if response}
    page.heading("Against the setpoints")
    rows = [[name, _number(each.lag_s), _number(each.overshoot_m)] for name, each in known.items()]
    page.table(["flight", "lag, s", "overshoot, m"], rows)
    for response in known.values():
        for why in response.why_unknown.values():
            page.footnote(f"{NOT_KNOWN} {why}")


def _print_fit(page: Page, fit: FitOutcome) -> None:
    page.heading("Fitted on {:.1f} to {:.1f} s".format(*fit.fitted_span_s))
    labels = {name: label.format(fit=fit) for name, label in _FIGURES.items()}
    rows = [
        [labels[name], *(_number(value, ".3f") for value in (f.before, f.value, f.error))]
        for name, f in fit.figures.items()
    ]
    page.table(["figure", "before", "fitted", "within"], rows)
    if fit.wind and fit.wind["speed_m_s"] > (fit.figures["wind_m_s"].error or 0.0):
        page.say(f"The wind blows from {fit.wind['from_deg']:.0f}°, clockwise from +y.")
    if fit.figures["drag_n"].value is not None and not fit.drag_is_split:
        page.say("Linear and quadratic drag could not be told apart, so both were scaled alike.")
    for name, figure in fit.figures.items():
        if figure.why_unknown:
            what = labels[name].partition(",")[0].partition(" at ")[0]
            page.say(f"Not determined, and kept: {what}. {figure.why_unknown}", "yellow", hang=2)
    before, after = (_number(rms_m) for rms_m in (fit.rms_before_m, fit.rms_after_m))
    judged = "{:.1f} to {:.1f} s".format(*fit.judged_span_s)
    page.heading(f"On the rest, {judged}: {before} m RMS before the fit, and {after} m after it.")
    _print_ending(page, fit.twin)
    page.verbatim(f"The airframe: {fit.airframe_file}")
    page.verbatim(f"To fly it: --vehicle {shlex.quote(fit.vehicle_file)}")


def _number(value: float | None, style: str = ".2f") -> str:
    return NOT_KNOWN if value is None else f"{value:{style}}"
