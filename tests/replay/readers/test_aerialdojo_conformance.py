"""Against the answers that come with the synthetic AerialDojo sample."""

import json

import numpy as np
import pytest

from skytwin_core.geometry.transforms import wrap
from skytwin_replay.episode.scoring_config import ScoringConfig
from skytwin_replay.readers.base import LoadOptions
from skytwin_replay.runs.run import load_run
from skytwin_replay.runs.summary import summarise

KINDS = {"SemanticOGS": "semantic-goal", "ImageOGS": "image-goal"}
NAMES = {
    "SR": "success",
    "OSR": "oracle_success",
    "SPL": "spl",
    "DTS_m": "dts_m",
    "CR": "collision",
}
CAUSES = {
    "success": "none",
    "image_goal_success": "none",
    "stop_too_far": "stopped_too_far",
    "passed_without_stopping": "passed_without_stopping",
    "collision": "collision",
    "budget_exhausted": "budget_exhausted",
    "arrived_on_last_action": "budget_exhausted",
}


@pytest.fixture
def sample(data):
    return data / "aerialdojo"


@pytest.fixture
def expected(sample):
    return json.loads((sample / "expected.json").read_text())


def load(sample, path, radius_m=3):
    return load_run(
        [sample / path],
        LoadOptions(tasks=sample, rules=ScoringConfig(goal_radius_m=radius_m)),
    )


def assert_close(means, expected):
    assert {key: means[name].mean for key, name in NAMES.items()} == pytest.approx(
        expected, abs=1e-6
    )


@pytest.mark.parametrize("radius_m", [1, 3, 5])
@pytest.mark.parametrize("named", ["summary_file", "console_log"])
def test_each_episode_scores_as_expected(sample, expected, named, radius_m):
    for case in expected["episodes"]:
        result = load(sample, case[named], radius_m).results[int(case["episode_id"])]
        wanted = case[f"radius_{radius_m}m"]
        assert (result.task, result.scene) == (KINDS[case["goal_type"]], case["map_name"])
        assert result.success is wanted["success"]
        assert result.metrics["oracle_success"] is wanted["oracle_success"]
        assert result.metrics["collision"] is case["collision"]
        assert result.metrics["spl"] == pytest.approx(wanted["spl"], abs=1e-6)
        assert result.metrics["dts_m"] == pytest.approx(case["final_distance_m"], abs=1e-6)


def test_each_rebuilt_path_ends_at_the_expected_pose(sample, expected):
    for case in expected["episodes"]:
        episode = load(sample, case["summary_file"]).replay(int(case["episode_id"])).episode
        north, east, down = case["final_position_ned_m"]
        assert episode.true.positions_m[-1] == pytest.approx([east, north, -down], abs=1e-6)
        turned = episode.true.yaw_rad[-1] - np.radians(90 - case["final_yaw_deg"])
        assert wrap(turned) == pytest.approx(0, abs=1e-6)
        assert min(episode.reported.distances_m) == pytest.approx(case["min_distance_m"], abs=1e-6)
        assert episode.task.route.length_m == pytest.approx(case["reference_length_m"], abs=1e-6)


def test_each_case_gets_its_cause(sample, expected):
    for case in expected["episodes"]:
        result = load(sample, case["summary_file"]).results[int(case["episode_id"])]
        assert result.diagnosis.cause == CAUSES[case["case"]]


@pytest.mark.parametrize("radius_m", [1, 3, 5])
def test_the_whole_folder_averages_as_expected(sample, expected, radius_m):
    summary = summarise(load(sample, "", radius_m).results)
    for goal_type, kind in KINDS.items():
        wanted = expected["aggregates"][goal_type][f"radius_{radius_m}m"]
        paper = summary.paper_average[kind]
        assert_close(summary.search.by_task[kind].metrics, wanted["pooled_over_episodes"])
        assert_close(paper.overall, wanted["overall"])
        for name, scores in wanted["per_map"].items():
            assert_close(paper.by_map[name], scores)
        for name, scores in wanted["per_family"].items():
            assert_close(paper.by_family[name], scores)
