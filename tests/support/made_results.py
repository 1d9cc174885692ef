"""Results made to order, for testing what counts and compares them."""

import random

from skytwin_replay.analysis.result import Result
from skytwin_replay.analysis.verdict import Diagnosis, Finding, StageResult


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


def varied_results(count, seed=0):
    """Routes and searches that differ in all that a summary reads. Some tasks are repeated."""
    chance = random.Random(seed)
    pick, places = chance.choice, ["barn", "mill", "silo", "tower", "église"]
    # Each run has habits of its own, so that every kind of pattern comes up in some.
    tasks, stage, ratio = pick([count // 4, 50 * count]), pick([1, None]), pick([0.5, 1])
    astray = pick([{}, {"place": "barn"}, {"place_m": (40.0, -9.0, 3.0)}])

    def made(number):
        task = random.Random(key := chance.randrange(tasks))
        split, is_search = task.choice(["seen", "unseen", None]), task.random() < 0.3
        success = pick([True, False, None] if split == "seen" else [True, *[False] * 5, None])
        went = pick([{}, {"place": pick(places)}, {"place_m": (chance.gauss(0, 60), 5.0, 1.0)}])
        diagnosis = Diagnosis(
            pick(["drift", "collision", "wrong_target", "unknown"]) if not success else "none",
            "It flew.",
            pick([*["policy"] * 6, "link", None]),
            stage=pick([stage] * 9 + [0, 2]),
            position_m=pick([None, (1.0, chance.random(), 3.0)]),
            findings=tuple(
                Finding(kind, "Seen.")
                for kind in ("official_misleads", "failsafe", "through_splats")
                if chance.random() < 0.1
            ),
            **pick([astray] * 4 + [went]),
        )
        names = ["dts_m", "spl"] if is_search else ["avg_tcr", "ndtw"]
        metrics = {name: pick([None, *[chance.random()] * 9]) for name in names}
        rates = ["collision"] if is_search else ["task_done", "collision"]
        stages = ["turn", "approach", "orbit"][: 0 if is_search else task.choice([2, 3])]
        return result(
            str(key),
            success,
            metrics=metrics | {name: pick([True, False, None]) for name in rates},
            official=pick([None, {"ndtw": chance.random()}]),
            path=f"run/{number}",
            name=f"flight-{number}",
            task="semantic-goal" if is_search else task.choice(["landing", "orbit-h", None]),
            scene=task.choice(["U_Park_0", "N_Island_1", "town", None]),
            split=split,
            target=task.choice([*places, None]),
            instruction=f"Fly {task.randrange(9)}.",
            diagnosis=pick([diagnosis] * 30 + [None]),
            stages=tuple(StageResult(n, s, "failed", None, "") for n, s in enumerate(stages)),
            stage_rows=tuple(task.randrange(1, 99) for _ in stages),
            step_ratio=pick([None, chance.gauss(ratio, 0.1)]),
            is_search=is_search,
            is_reference=chance.random() < 0.02,
            started=chance.random() < 0.97,
            ending=pick(["stop"] * 20 + ["takeover"]),
            notes=pick([(), (), ("One.",), ("Two.", "One.")]),
            why_unchecked=pick([None, None, "There is no mesh."]),
        )

    return list(map(made, range(count)))
