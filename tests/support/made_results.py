"""Results made to order, for testing what counts and compares them."""

from skytwin_replay.analysis.result import Result
from skytwin_replay.analysis.verdict import Diagnosis, StageResult


def result(key="a", success=True, cause=None, stage=None, metrics=None, **fields):
    cause = cause or ("drift" if success is False else "none")
    defaults = {
        "path": f"run/{key}",
        "name": key,
        "task": "orbit-h",
        "scene": "town",
        "split": "seen",
        "instruction": "",
        "official": None,
        "diagnosis": Diagnosis(cause, f"It was {cause}.", stage=stage),
        "stages": (StageResult(3, "orbit", "failed", None, ""),),
        "notes": (),
    }
    return Result(key=key, success=success, metrics=metrics or {}, **defaults | fields)


def search(key="a", success=True, **fields):
    return result(key, success, **{"task": "semantic-goal", "is_search": True} | fields)
