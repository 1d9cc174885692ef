import json
import os
import subprocess
import sys
from dataclasses import replace

import pytest
from scipy import stats

from skytwin.cli.main import app
from skytwin.cli.output.latex import latex
from skytwin.cli.output.paper_tables import markdown, paper_tables, print_paper_tables
from skytwin_core.utils.errors import SkyTwinError
from skytwin_replay.episode.scoring_config import ScoringConfig
from tests.cli.test_tables import shown
from tests.support import samples
from tests.support.made_results import result, search

OFFICIAL = ("avg_tcr", "ndtw", "nsp", "cr", "cspl")


def route(value, **fields):
    return result(
        metrics=dict.fromkeys(OFFICIAL, 9.0), official=dict.fromkeys(OFFICIAL, value), **fields
    )


def stopped(final_m, nearest_m=None, scene="U_Mill_0", letter="B", radius_m=3, **fields):
    success, oracle = final_m <= radius_m, (nearest_m or final_m) <= radius_m
    metrics = {"oracle_success": oracle, "dts_m": final_m, "spl": 0.5 * success, "collision": False}
    key = f"aerialdojo/semantic-goal/{scene}_{letter}_Test/0"
    return search(key, success, **{"metrics": metrics, "scene": scene, "ending": "stop"} | fields)


def rows_of(results, **options):
    (table,) = paper_tables({"run": results}, **options)
    return {row[0]: " ".join(row[1:]) for section in table.sections for row in section}


def score(*arguments):
    return app(["score", *map(str, arguments)], standalone_mode=False)


def test_routes_are_pooled_over_episodes_from_official_scores_alone():
    rows = rows_of([route(1.0), route(0.5), route(0.0, task="landing", split="unseen")])
    assert list(rows) == ["Overall", "Seen", "Unseen", "Landing", "Orbit-H"]
    assert (rows["Overall"], rows["Seen"]) == ("3" + " 0.500" * 5, "2" + " 0.750" * 5)


def test_episodes_with_no_score_are_owned_up_to():
    crashed = result(success=False, started=False)
    results = [route(1.0), route(None), crashed, route(0.0, diagnosis=None)]
    assert rows_of(results)["Overall"] == "2 of 4" + " *1.000" * 5
    text = shown(
        lambda console: print_paper_tables({"run": results}, skipped=7, console=console), 200
    )
    assert "1 episode that did not finish, 1 episode that flew no step, 7 episodes that" in text


def test_maps_count_equally_in_their_family_and_families_equally():
    urban = [stopped(1), stopped(9), stopped(9), stopped(9), stopped(1, scene="U_Park_0")]
    rows = rows_of([*urban, stopped(9, scene="N_Coast_0"), stopped(2, letter="L")])
    assert rows["Base"].split()[:6] == ["6", "31.25", "31.25", "15.62", "6.50", "0.00"]
    assert rows["· pooled"].split()[1] == "33.33"
    assert rows["Long-Horizon"] == "1 100.00 100.00 50.00 2.00 0.00 100.00 100.00"


def test_the_other_radius_is_worked_out_and_bounded_where_it_cannot_be():
    flights = [(2, 2), (4, 4), (9, 4), (9, 9)]
    at_3, at_5 = ([stopped(*flight, radius_m=r) for flight in flights] for r in (3, 5))
    assert rows_of(at_3)["Base"] == "4 25.00 25.00 12.50 6.00 0.00 50.00 50–100"
    assert rows_of(at_5, rules=ScoringConfig(goal_radius_m=5))["Base"] == (
        "4 25.00 25–75 12.50 6.00 0.00 50.00 75.00"
    )


def test_a_search_that_crashed_or_never_stopped_is_a_failure_at_any_radius():
    crashed = search(success=False, started=False, ending="policy_error")
    rows = rows_of([crashed, stopped(4, ending="budget")])
    assert (rows["Any length"], rows["Base"].split()[-2]) == (
        "1 0.00 0.00 0.00 – – 0.00 0.00",
        "0.00",
    )


def test_several_models_share_a_table_that_pastes_as_markdown():
    (table,) = paper_tables({"a|b": [route(1.0)], "<i>\nc": [route(0.25)]})
    assert markdown(table).split("\n\n")[1].splitlines() == [
        "|         | Model   |   n | Avg. TCR ↑ | nDTW ↑ | NSP ↑ |  CR ↓ | CSPL ↑ |",
        "| ------- | ------- | --: | ---------: | -----: | ----: | ----: | -----: |",
        r"| Overall | a\|b    |   1 |      1.000 |  1.000 | 1.000 | 1.000 |  1.000 |",
        r"| Overall | \<i\> c |   1 |      0.250 |  0.250 | 0.250 | 0.250 |  0.250 |",
    ]


def test_latex_has_an_interval_beneath_each_mean_and_names_stay_text():
    values = [0.4, 0.5, 0.45, 0.7]
    flights = [route(value, key=f"task {n}") for n, value in enumerate(values)]
    (table,) = paper_tables({r"[a_b]&\input{50%}--": flights * 2, "b": flights}, intervals=True)
    _, means, intervals, _, once = latex(table).split("\n\\midrule")[1].split("\n")[:5]
    assert means.startswith(r"Overall & {[}a\_b{]}\&\textbackslash{}input\{50\%\}-{}- & 8 & 0.51")
    low, high = stats.t.interval(0.95, 3, sum(values) / 4, stats.sem(values))
    assert intervals.split(" & ")[3] == rf"{{\scriptsize [{low:.3f}, {high:.3f}]}}"
    assert intervals == once, "repeats of a task narrow nothing"


def test_a_searchs_interval_is_in_percent_and_bounds_have_none():
    flights = [replace(stopped(final_m), key=f"task {final_m}") for final_m in (1, 2, 8, 9)]
    (table,) = paper_tables({"run": flights}, intervals=True)
    row = dict(zip(table.header, table.sections[0][0], strict=True))
    low, high = stats.binomtest(2, 4).proportion_ci(method="wilson")
    assert row["SR 3m"] == f"50.00 [{100 * low:.1f}, {100 * high:.1f}]"
    assert row["OSR 5m"] == "50–100"


def test_only_the_tables_that_fit_are_made():
    def papers(*results):
        return [table.paper for table in paper_tables({"run": results})]

    assert papers(route(1.0), stopped(1)) == ["huge-bench", "aerialdojo"]
    assert papers(route(1.0), stopped(1, is_reference=True)) == ["huge-bench"]
    assert papers(result(task=None)) == papers(result(started=False, success=None)) == []
    assert papers(stopped(1, diagnosis=None)) == ["aerialdojo"]


def test_the_command_prints_one_table_and_each_way_that_it_misleads(tmp_path, capsys):
    arguments = samples.write_run(tmp_path)
    assert score(*arguments, "--table", "huge-bench") == 0
    text = capsys.readouterr().out
    assert text.startswith("HUGE-Bench, official: run")
    assert text.count("SR: it asks only") == 1
    with pytest.raises(SkyTwinError, match="Give --table huge-bench"):
        score(*arguments, "--table", "aerialdojo")


@pytest.mark.slow
def test_the_samples_table_is_what_the_released_scorer_printed(data, capsys):
    root = data / "huge-bench"
    score(root / "rollouts", "--scenes", root / "data_3d", "--markdown")
    rows = [line.split("|")[1:-1] for line in capsys.readouterr().out.splitlines() if "|" in line]
    printed = {row[0].strip(): [cell.strip() for cell in row[2:]] for row in rows}
    theirs = json.loads((root / "expected.json").read_text())
    groups = theirs["overall"], theirs["by_split"]["unseen"], theirs["by_task"]["obstacle"]
    for label, means in zip(["Overall", "Unseen", "Traversal"], groups, strict=True):
        assert printed[label] == [f"{means[name]:.3f}" for name in OFFICIAL]


@pytest.mark.slow
@pytest.mark.parametrize(("gate", "status"), [([], 0), (["--gate", "success>=0.9"], 1)])
def test_a_closed_pipe_changes_no_exit_status(tmp_path, gate, status):
    reader, writer = os.pipe()
    os.close(reader)
    command = [sys.executable, "-m", "skytwin", "score", *samples.write_run(tmp_path), *gate]
    done = subprocess.run(command, stdout=writer, stderr=subprocess.PIPE, timeout=600)
    os.close(writer)
    assert (done.returncode, done.stderr) == (status, b"")
