"""Where a benchmark's own scorer tells a different story."""

from collections.abc import Iterator

from skytwin_replay.analysis.metrics import Scores
from skytwin_replay.analysis.verdict import Diagnosis, Finding

_HIGH = 0.9
_WAYS_THAT_LOOK_RIGHT = ("wrong_direction", "wrong_heading", "skipped_return")


def official_caveats(
    success: bool | None, diagnosis: Diagnosis, metrics: Scores, official: Scores | None
) -> tuple[Finding, ...]:
    """Return a finding for each official score that would mislead its reader about this episode."""
    if official is None:
        return ()
    if "nsp" in official:
        texts = _huge_bench(diagnosis, metrics, official)
    else:
        texts = _search(success, official)
    return tuple(Finding("official_misleads", text) for text in texts)


def _huge_bench(diagnosis: Diagnosis, metrics: Scores, official: Scores) -> Iterator[str]:
    failed, nsp, tcr, ndtw = (
        diagnosis.cause != "none",
        *map(official.get, ("nsp", "avg_tcr", "ndtw")),
    )
    followed = metrics.get("progress@5")
    if failed and official.get("sr"):
        yield "Official SR is 1, because it asks only that the flight end within 20 m of the goal."
    # A traversal that passes by a way of its own has earned its high NSP.
    if (
        nsp is not None
        and followed is not None
        and max(followed - nsp, nsp - followed if failed else 0) > 0.5
    ):
        yield (
            f"Official NSP is {nsp:.2f}, though {followed * 100:.0f} % of the route was followed "
            "within 5 m, because it looks only at where the last point lies."
        )
    if diagnosis.cause in _WAYS_THAT_LOOK_RIGHT and tcr is not None and tcr >= _HIGH:
        yield f"Official Avg. TCR is {tcr:.2f}, because it ignores order and heading."
    if diagnosis.cause == "wrong_heading" and ndtw is not None and ndtw >= _HIGH:
        yield f"Official nDTW is {ndtw:.2f}, because heading hardly counts in it."
    if metrics.get("collision") and official.get("cr") == 0:
        yield "Official CR is 0, because it takes the drone for a point."
    if ndtw is None:
        yield "Official nDTW is NaN, so this episode drops out of the official mean."


def _search(success: bool | None, official: Scores) -> Iterator[str]:
    reported = official.get("success")
    if success is not None and reported is not None and bool(reported) != success:
        outcome = "a success" if reported else "a failure"
        yield f"The evaluator reported {outcome}, under its own radius and collision check."
