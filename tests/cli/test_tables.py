import io
import re
from dataclasses import replace
from pathlib import Path

import pytest
from rich.console import Console

from skytwin.cli.output.comparison import print_comparison
from skytwin.cli.output.console import Page
from skytwin.cli.output.run import print_run
from skytwin_replay.analysis.verdict import Diagnosis, Finding, StageResult
from skytwin_replay.episode.scoring_config import ScoringConfig
from skytwin_replay.readers.base import LoadOptions
from skytwin_replay.runs.comparison.compare import compare
from skytwin_replay.runs.run import Run
from skytwin_replay.runs.summary import summarise
from tests.support.made_results import result, search

SCORES = ["tcr@1", "tcr@2", "tcr@5", "avg_tcr", "ndtw", "ntp", "progress@5", "progress@10", "cspl"]


def shown(draw, width=80, encoding="utf-8"):
    file = io.TextIOWrapper(io.BytesIO(), encoding)
    draw(Console(file=file, width=width, force_terminal=False))
    file.seek(0)
    return file.read()


def printed(results, full=True, **page):
    run = Run((Path("run"),), tuple(results), (), (), LoadOptions(rules=ScoringConfig()))
    return shown(lambda console: print_run(run, summarise(results), console, full=full), **page)


def listed(lines):
    """The rows of the table of routes."""
    return lines[lines.index("Routes, worst first") + 3 :]


@pytest.mark.parametrize("width", [80, 120])
def test_long_names_and_many_scores_lose_no_cause_and_no_main_score(width):
    metrics = {name: 0.111 * (number + 1) for number, name in enumerate(SCORES)}
    results = [
        result("x" * 90, False, "budget_exhausted", metrics=metrics),
        search("y" * 90, False, cause="passed_without_stopping", metrics={"dts_m": 123.45}),
    ]
    text = printed(results, width=width)
    assert all(len(line) <= width and line == line.rstrip() for line in text.splitlines())
    left_out = {name for name, value in metrics.items() if f"{value:.3f}" not in text}
    assert left_out == ({"tcr@1", "tcr@2", "tcr@5", "progress@10"} if width == 80 else set())
    assert any("123.45" in x and "passed_without_stopping" in x for x in text.splitlines())
    assert "inferred" in text


ASTRAY = Diagnosis(
    "wrong_target",
    "Circled the silo.",
    "policy",
    findings=(
        Finding("near_miss", "Passed 1 m from a wall."),
        Finding("through_splats", "Leaves."),
    ),
    place="silo",
    story=("Flew to the silo.", "Flew a lap."),
)


@pytest.mark.parametrize("width", [80, 120])
def test_by_default_the_patterns_come_first_and_the_long_tables_are_left_out(width):
    metrics = {"task_done": False, "avg_tcr": 0.25, "tcr@1": 0.125}
    fields = {"metrics": metrics, "official": {"sr": 1}, "diagnosis": ASTRAY, "target": "barn"}
    results = [result(f"bad-{n}", False, **fields) for n in range(12)]
    results.append(result("good", metrics={"task_done": True, "avg_tcr": 0.25}))
    text = printed(results, full=False, width=width)
    in_order = [
        "What the failures share\n- It goes somewhere other than the place named, in 12 of 12",
        "✓ 1 passed, ✕ 12 failed. Task done: 1 of 13\n",
        "The worst 3 of 12 failures\n✕ bad-0: wrong_target\n  Went to  the silo\n",
        "  Verdict  Circled the silo.\n  Story    Flew to the silo.\n           Flew a lap.\n",
        "0.077    0.250",
        "12 episodes flew through splats that have no mesh",
        "--full",
    ]
    places = [text.index(part) for part in in_order]
    assert places == sorted(places)
    assert all(len(line) <= width for line in text.splitlines())
    for hidden in ("bad-3", "official", "worst first"):
        assert hidden not in text
        assert hidden in printed(results, width=width)


def test_a_single_episode_is_told_whole():
    names = ("approach", "orbit", "face start", "return")
    fields = {
        "instruction": "Circle the barn.",
        "stages": tuple(StageResult(0, name, "failed", None, "") for name in names),
        "diagnosis": replace(ASTRAY, story=(*ASTRAY.story, "Not reached.", "Not reached.")),
    }
    lines = printed([result("a", False, **fields)], full=False)
    assert lines.splitlines()[1:9] == [
        "✕ a: wrong_target",
        "  Told     Circle the barn.",
        "  Went to  the silo",
        "  Verdict  Circled the silo.",
        "  Story    approach: Flew to the silo.",
        "           orbit: Flew a lap.",
        "           face start, return: Not reached.",
        "  Also     Passed 1 m from a wall.",
    ]


def test_tasks_done_are_counted_among_routes_and_never_guessed():
    results = [result(str(done), metrics={"task_done": done}) for done in (True, False, None)]
    text = printed([*results, search()], full=False)
    assert "Task done: 1 of 3 routes (1 not known)" in text
    assert "0.33–0.67" in text


def test_a_comparison_shows_the_change_in_tasks_done():
    before, after = (
        [result(key, False, metrics={"task_done": done}) for key in "abcdefgh"]
        for done in (False, True)
    )
    text = shown(lambda c: print_comparison(Page(c), "x", "y", compare(before, after)))
    assert re.search(r"task_done +8 +0.000 +1.000 .* \+1.000 .* better", text)


def test_a_big_run_lists_its_worst_and_ends_with_the_failures():
    results = [result(f"good-{n}") for n in range(500)] + [result("bad", False, stage=3)]
    lines = printed(results).splitlines()
    assert listed(lines)[0].split()[:4] == ["✕", "orbit-h", "seen", "bad"]
    assert "… and 481 more, which --json lists." in lines
    assert lines[lines.index("✕ bad: drift") + 1] == "  Verdict  It was drift."
    assert lines[-1].split() == ["orbit", "1", "drift×1"]


def test_failures_are_counted_by_split_only_where_there_are_several():
    results = [result("a"), result("b", False, split="unseen")]
    assert printed(results).splitlines()[-1].split() == ["unseen", "1", "drift×1"]
    assert "commonest" not in printed([result("a"), result("b", False)])


def test_namesakes_are_told_apart_by_the_folders_that_differ():
    results = [result("a", False, path=f"runs/{run}/episodes/a.mcap") for run in ("old", "new")]
    lines = printed([*results, result("a", False, task="landing")]).splitlines()
    assert [line.split()[3] for line in listed(lines)[:3]] == ["old/a", "new/a", "a"]
    assert {"✕ orbit-h seen new/a: drift", "✕ landing seen a: drift"} < set(lines)


def test_users_text_is_neither_markup_nor_terminal_control():
    name = "[red]a[/b]:smile:\x1b[2J\n"
    comparison = compare([result(name, False)], [result(name)])
    texts = (
        printed([result(name)]),
        shown(lambda c: print_comparison(Page(c), name, "b", comparison)),
    )
    for text in texts:
        assert "[red]a[/b]:smile:" in text
        assert "\x1b" not in text


def test_a_terminal_without_unicode_still_gets_marks():
    assert "+ 1 passed, x 1 failed" in printed([result("é"), result("b", False)], encoding="ascii")


@pytest.mark.parametrize("full", [False, True])
def test_unknown_verdicts_and_misleading_scores_are_said(full):
    misled = Diagnosis("drift", "", findings=(Finding("official_misleads", ""),))
    text = printed([result("a", None), result("b", False, diagnosis=misled)], full)
    assert "0.00–0.50" in text
    assert "mislead for 1 of 2 episodes" in text


def test_a_comparison_of_vehicles_says_what_survives_and_which_layer_lost_the_rest():
    before = [result(key, metrics={"avg_tcr": 1.0}, vehicle="kinematic") for key in "ab"]
    blown = Diagnosis("tracking_error", "", "vehicle")
    after = [
        result("a", metrics={"avg_tcr": 1.0}, vehicle="px4"),
        result("b", False, metrics={"avg_tcr": 0.5}, vehicle="px4", diagnosis=blown),
    ]
    lines = shown(
        lambda c: print_comparison(Page(c), "x", "y", compare(before, after))
    ).splitlines()
    assert "Vehicles: x flew kinematic; y flew px4." in lines
    assert ["vehicle", "1", "1", "0.250", "tracking_error×1"] in map(str.split, lines)
    assert lines[-1] == "On px4, the routes keep 50.0% of success, 75.0% of avg_tcr."


def test_one_task_has_no_interval_and_a_failure_on_both_vehicles_is_said_to_be():
    runs = [[result("a", False, vehicle=kind)] for kind in ("kinematic", "px4")]
    text = shown(lambda c: print_comparison(Page(c), "x", "y", compare(*runs)))
    assert "interval" not in text
    assert text.splitlines()[-1] == "Failed on both vehicles, for the same cause: 1 task."


def test_a_run_names_other_layers_than_the_policy_and_what_it_survived():
    gap = Diagnosis("none", "", findings=(Finding("link_gap", ""),))
    lost = Diagnosis("collision", "", "link")
    text = printed([result("a", diagnosis=gap), result("b", False, diagnosis=lost)])
    assert "collision (link)" in text
    assert "link_gap in 1 episode" in text
    assert text.splitlines()[-1].split() == ["link", "1", "collision×1"]


def test_a_sure_change_is_called_better_or_worse_by_the_scores_own_direction():
    before, after = (
        [search(key, metrics={"dts_m": 10 * level, "spl": level}) for key in "abc"]
        for level in (0.2, 0.9)
    )
    text = shown(lambda c: print_comparison(Page(c), "x", "y", compare(before, after)))
    remarks = {words[0]: words[-1] for words in map(str.split, text.splitlines()) if words}
    assert (remarks["dts_m"], remarks["spl"]) == ("worse", "better")


def test_a_wrapped_sentence_hangs_and_keeps_a_number_with_its_unit():
    text = shown(lambda c: Page(c).say("It ended 4 m from the goal.", hang=2), width=11)
    assert text.splitlines() == ["It ended", "  4 m from", "  the goal."]


def test_a_gain_on_a_score_near_zero_is_not_printed_as_a_huge_share():
    before = [result("a", False, metrics={"avg_tcr": 0.004}, vehicle="kinematic")]
    after = [result("a", metrics={"avg_tcr": 0.9}, vehicle="px4")]
    text = shown(lambda c: print_comparison(Page(c), "x", "y", compare(before, after)))
    assert "keep over 100% of avg_tcr" in text
    assert "22500" not in text
