"""Flying many episodes from Python."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from skytwin.api.messages import SEARCHING, in_python_terms
from skytwin_core.files.access import expanded
from skytwin_core.utils.errors import SkyTwinError
from skytwin_core.utils.validation import validated
from skytwin_eval.margins.flying import find_margins
from skytwin_eval.margins.plan import MarginPlan, suite_of_one_task
from skytwin_eval.margins.search import USUAL_TRIALS
from skytwin_eval.suites.workers.executors import ExecutorOptions
from skytwin_hil.flight.options import Choice
from skytwin_replay.episode.config import Latency
from skytwin_replay.runs.margins.margin import Margin


@in_python_terms(SEARCHING)
def margins(
    scene: str | Path,
    task: str | Path,
    policy: Choice = "expert",
    *,
    vary: Mapping[str, tuple[float, float]],
    out: str | Path,
    vehicle: Choice = "quadrotor",
    gates: str | Sequence[str] = (),
    seed: int = 0,
    seeds: int = 1,
    target: str | None = None,
    length: str | None = None,
    latency_s: Latency = "measured",
    trials: int = USUAL_TRIALS,
    workers: int | None = None,
    ray: str | None = None,
    px4: str | None = None,
) -> list[Margin]:
    """Find how much of each setting in `vary` a policy survives, as `skytwin margins` does.

    `vary` gives each setting's two ends, as in `{"wind.speed_m_s": (0, 20)}`. `policy` and
    `vehicle` are each what their flag takes, or their table in a suite file.
    """
    suite = suite_of_one_task(
        str(scene),
        str(task),
        _entry(policy, "policy"),
        _entry(vehicle, "vehicle"),
        px4=px4,
        target=target,
        length=length,
        first_seed=seed,
        seeds=seeds,
        latency_s=latency_s,
    )
    ranges = validated(dict[str, tuple[float, float]], vary, "vary").items()
    texts = [gates] if isinstance(gates, str) else gates
    plan = MarginPlan.of(suite, ((name, *ends) for name, ends in ranges), texts)
    if plan.gates:
        raise SkyTwinError(f"'{plan.gates[0]}' only sets an exit status. Check `holds_at` instead.")
    options = ExecutorOptions.of(workers, ray, None, None)
    found = find_margins(plan, expanded(out), options, trials)
    if found.tallies.stopped_by:
        raise found.tallies.stopped_by
    return found.margins


def _entry(choice: Choice, what: str) -> dict[str, Any]:
    if not isinstance(choice, str | Path | Mapping):
        raise SkyTwinError(
            f"Each worker loads the {what} itself, so it cannot be an object. Give its name, its "
            "file or its table."
        )
    return dict(choice) if isinstance(choice, Mapping) else {"use": str(choice)}
