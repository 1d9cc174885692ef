"""Checkpoints by wildcard, held-out targets, and suites from Python."""

import pickle
import re
from dataclasses import replace

import pytest

import skytwin
from skytwin_eval.datasets.config import DatasetConfig
from skytwin_eval.datasets.splits import plan_dataset
from skytwin_eval.suites.suite import read_suite
from skytwin_replay.readers.index.checkpoint import Checkpoint
from skytwin_replay.runs.comparison.variants import variants_as_runs
from skytwin_scene.annotations import Landmark
from skytwin_scene.load import open_scene
from skytwin_scene.scene_file import SceneFile
from skytwin_viewer.report import report
from skytwin_viewer.report.limits import MAILABLE
from tests.eval.suites.suites import opened, write_suite

LEARNER = '''
from skytwin import Stop, Velocity

class Learner:
    """It flies as many steps as its weights say."""

    def __init__(self, weights, pattern=None):
        self.steps = int(open(weights).read())

    def act(self, observation):
        return Velocity((1, 0, 0)) if observation.step < self.steps else Stop()
'''
SERIES = """
[policies.net]
kind = "python"
object = "learner.py:Learner"
checkpoints = "weights/step_*.txt"
arguments = { weights = "{checkpoint}", pattern = "*.png" }
"""


def train(folder, *steps):
    (folder / "weights").mkdir(exist_ok=True)
    (folder / "learner.py").write_text(LEARNER)
    for step in steps:
        (folder / f"weights/step_{step}.txt").write_text(str(step // 50))


@pytest.fixture
def series(yard, here, tmp_path):
    train(tmp_path, 1000, 100)
    return write_suite(tmp_path, yard, SERIES, head='frames = "none"')


@pytest.mark.slow
def test_each_checkpoint_flies_once_and_stands_on_the_curve(series, here, tmp_path):
    skytwin.evaluate(series, out=tmp_path / "run")
    train(tmp_path, 325)
    flown = []
    here.before = lambda job: flown.append(job.variant)
    rows = skytwin.table(skytwin.evaluate(series, out=tmp_path / "run"))
    assert flown == ["net-step_325"]
    steps = {r["checkpoint_step"]: len(skytwin.read_episode(r["path"]).decisions) for r in rows}
    assert steps == {100: 3, 325: 7, 1000: 21}
    page = report(variants_as_runs(opened(tmp_path / "run")), replace(MAILABLE, variants=2))
    line = re.search(r'<polyline points="([^"]*)"', page.partition('id="curves"')[2])[1]
    first, middle, last = (float(point.partition(",")[0]) for point in line.split())
    assert (middle - first) / (last - first) == pytest.approx(225 / 900)
    assert "shows 2 of the 3 variants" in page


@pytest.mark.parametrize(
    ("label", "step"),
    [
        ("30000", 30000),
        ("ckpt_20k", 20000),
        ("epoch=3-step=1200-loss=0.25", 1200),
        ("resnet18_iter_50", 50),
        ("resnet18_50", None),
        ("best", None),
    ],
)
def test_a_checkpoints_step_is_read_from_its_name_or_is_unknown(label, step):
    assert Checkpoint("net", label).step == step


def test_a_wildcard_can_stand_in_a_policys_own_path(yard, tmp_path):
    folder = tmp_path / "a [b] c"
    suite = write_suite(folder, yard, '[policies]\nnet = "runs/*/policy.py:Learner"')
    for name in ("best", "10", "9", "x" * 60):
        (folder / "runs" / name).mkdir(parents=True)
        (folder / "runs" / name / "policy.py").write_text(LEARNER)
    *variants, longest = read_suite(suite).variants
    assert [variant.name for variant in variants] == ["net-9", "net-10", "net-best"]
    assert len(longest.name) == 40
    assert variants[0].policy.part.settings["object"] == f"{folder}/runs/9/policy.py:Learner"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (SERIES.replace("step_*", "epoch_*"), "`policies.net`: No checkpoint is at"),
        (SERIES.replace("{checkpoint}", "a.txt"), "Say where each of its `checkpoints` goes"),
        (SERIES + '[policies.net-step_100]\nuse = "expert"', "Two policies would be called"),
    ],
)
def test_a_mistake_in_a_series_is_refused(yard, tmp_path, text, message):
    train(tmp_path, 100)
    with pytest.raises(skytwin.SkyTwinError, match=message):
        read_suite(write_suite(tmp_path, yard, text))


def test_an_episode_that_broke_has_a_row_and_fails_the_run(series, here, tmp_path):
    here.before = lambda job: job.broken("crashed", "It died.") if "1000" in job.variant else None
    results = skytwin.evaluate(series, out=tmp_path / "run", gates="collision<=0")
    assert (len(results), results.passed, len(results.skipped)) == (1, False, 1)
    assert [each.passed for each in results.gates.values()] == [True, False]
    flown, broken = skytwin.table(results)
    assert flown.keys() == broken.keys()
    assert (flown["collision"], flown["reason"]) == (0.0, None)
    assert (broken["checkpoint_step"], broken["success"]) == (1000, None)
    assert "It died." in broken["reason"]
    assert skytwin.table(tmp_path / "run") == [flown, broken]
    assert pickle.loads(pickle.dumps(results)) == results


def test_two_runs_are_compared_from_python(series, yard, tmp_path):
    table = {"scene": yard.source, "tasks": {"kind": "landing"}, "frames": "none"}
    expert = skytwin.evaluate(table, out=tmp_path / "expert")
    skytwin.evaluate(series, out=tmp_path / "run")
    changes = skytwin.compare(expert, tmp_path / "run")
    assert expert.passed
    assert [(c.before, c.after, c.pairs, len(c.broke)) for c in changes] == [
        ("expert", "run/net-step_100", 1, 1),
        ("expert", "run/net-step_1000", 1, 1),
    ]
    with pytest.raises(skytwin.SkyTwinError, match="two or more runs"):
        skytwin.compare(expert)
    with pytest.raises(skytwin.SkyTwinError, match="each worker loads its own"):
        skytwin.evaluate(table | {"policies": {"mine": print}}, out=tmp_path / "other")


@pytest.fixture(scope="module")
def field(yard, tmp_path_factory):
    """Four landmarks that are far apart, and a flag that stands beside the first."""
    spots = {"well": (-40, -40), "flag": (-36, -40), "oak": (40, -40), "gate": (-40, 40)}
    marks = tuple(Landmark(name, (*at, 0)) for name, at in (spots | {"pond": (40, 40)}).items())
    path = tmp_path_factory.mktemp("field") / "scene.toml"
    SceneFile(name="field", mesh=str(yard.mesh_path), landmarks=marks).write(path)
    return open_scene(path)


def test_held_out_targets_fly_as_a_split_of_their_own(field, here, tmp_path):
    head = 'seeds = 3\nunseen = ["The Well"]\nframes = "none"'
    results = skytwin.evaluate(write_suite(tmp_path, field, "", head=head), out=tmp_path / "run")
    flown = sorted((result.split, result.target) for result in results)
    assert flown == [("seen", "gate"), ("seen", "oak"), ("seen", "pond"), *[("unseen", "well")] * 3]
    assert skytwin.read_episode(results[-1].path).task.split == "unseen"


@pytest.mark.parametrize("seed", [0, 1])
def test_a_seed_holds_out_what_a_dataset_of_that_seed_does(field, tmp_path, seed):
    suite = write_suite(tmp_path, field, "", head=f"seeds = 5\nunseen = {{ seed = {seed} }}")
    splits = plan_dataset([field], DatasetConfig(("landing",), 5, seed=seed)).splits
    for ours, theirs in (("seen", "train"), ("unseen", "test_unseen")):
        targets = {task.target for task in read_suite(suite).tasks if task.split == ours}
        assert targets == {each.target for each in splits[theirs]}


@pytest.mark.parametrize(
    ("head", "tasks", "message"),
    [
        ('unseen = "wel"', 'kind = "landing"', "There is no target `wel`"),
        ("unseen = []", 'kind = "landing"', "name a target"),
        ('unseen = "well"', 'kind = "landing"\ntarget = "oak"', "No generated task"),
    ],
)
def test_a_holdout_that_tests_nothing_is_refused(field, tmp_path, head, tasks, message):
    with pytest.raises(skytwin.SkyTwinError, match=message):
        read_suite(write_suite(tmp_path, field, "", tasks, head))
