"""A collision on a flight log's way to its reference route, or on its way home."""

from dataclasses import replace

from skytwin_replay.analysis.analyse import Analysis
from skytwin_replay.analysis.metrics.registry import compute_built_in
from skytwin_replay.analysis.verdict import Finding


def with_collision_off_route(on_route: Analysis, overall: Analysis) -> Analysis:
    """Return the analysis of the route, failed by the collision that the whole flight had.

    The scores for following the route stay as they are, and its own fault becomes a finding.
    """
    assert on_route.flight is not None, "a flight that collided has a path"
    contact, sweep = overall.sweep.contact if overall.sweep else None, on_route.sweep
    if on_route.flight.collision and not (contact and contact.t_s < on_route.flight.flown.t_s[0]):
        return on_route  # It has the first collision already.
    if sweep and overall.sweep:
        sweep = replace(sweep, contact=contact, least_m=overall.sweep.least_m)
    flight = replace(on_route.flight, success=False, collision=True, sweep=sweep)
    own, diagnosis = on_route.diagnosis, overall.diagnosis
    if own and diagnosis:
        fault = () if own.cause == "none" else (Finding(own.cause, own.summary, None, own.t_s),)
        diagnosis = replace(diagnosis, story=own.story, findings=fault + diagnosis.findings)
    return replace(
        on_route,
        success=False if diagnosis else None,
        metrics=compute_built_in(flight, "routes"),
        diagnosis=diagnosis,
        sweep=sweep,
        why_unchecked=None,
        flight=flight,
    )
