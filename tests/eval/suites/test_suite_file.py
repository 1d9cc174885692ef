"""Reading a suite. Nothing flies here."""

import shutil

import pytest

from skytwin import SkyTwinError
from skytwin_eval.suites.resume.fingerprint import fingerprint_of
from skytwin_eval.suites.suite import read_suite
from skytwin_eval.suites.suite_file import read_suite_file
from tests.conftest import ROOT
from tests.eval.suites.suites import evaluate, policy, write_suite
from tests.fakes.px4 import write_build
from tests.support.files import aerialdojo, lerobot
from tests.support.scenes.yard import write_yard

LANDING = 'kind = "landing"'
MISTAKES = [
    ("seed = 3", LANDING, "", r"`seed` is not a known key.*Choose from: .*seeds, first_seed"),
    ("seeds = 0", LANDING, "", r"`seeds` is not valid"),
    ("seeds = 9_000_000", 'kind = ["landing", "orbit-h"]', "", r"18,000,000 episodes; the limit"),
    ("format = 2", LANDING, "", r"newer SkyTwin"),
    ('frames = "some"', LANDING, "", r"`frames`.*'all', 'read' or 'none'"),
    ('scenes = "."', LANDING, "", r"`scene` or `scenes`, not both"),
    ('gates = ["tcr>=1"]', LANDING, "", r"`gates`.*Choose from: success"),
    ('gates = "no-worse:avg_tcr"', LANDING, "", r"needs the earlier run"),
    ('gates = "no-worse:ntp"\nbaseline = "gone"', LANDING, "", r"gone: no such run"),
    ("", 'kind = "orbit"', "", r"`tasks.0`: There is no task `orbit`.*orbit-h, orbit-r"),
    ("", 'knd = "landing"', "", r"`tasks.0.knd`.*Choose from: kind, target"),
    ("", 'target = "hut"', "", r"`tasks.0`: Give either `path`.*landing, orbit-h"),
    ("", f"{LANDING}\nlimit = 2", "", r"`tasks.0`: `limit` does not go with `kind`"),
    ("", f'{LANDING}\ntarget = "hat"', "", r"`tasks.0`:.*hat.*hut"),
    ("", f'{LANDING}\nscene = "nowhere"', "", r"`tasks.0`:.*nowhere: no such scene"),
    ("", 'kind = "mapping"', "", r"`tasks.0`:.*region"),
    ("", 'path = "gone/*"', "", r"`tasks.0`: Nothing is at"),
    ("", LANDING, '[policies]\na = "exprt"', r"`policies.a`:.*Give `expert`"),
    ("", LANDING, '[policies]\na = "mine.py:Nobody"', r"`policies.a`:.*Wanderer, .*Unlucky"),
    ("", LANDING, '[policies]\na = "ros2"', r"`policies.a`: A ROS 2 node"),
    ("", LANDING, "[policies]\na = 1", r"`policies.a`: Give what --policy takes"),
    ("", LANDING, '[policies]\n"../a" = "expert"', r"`policies.../a` becomes a folder"),
    ("", LANDING, '[policies]\na = "expert"\nA = "expert"', r"only in case"),
    ("", LANDING, '[policies.a]\nkind = "pyton"', r"`policies.a`:.*expert, python, torch"),
    ("", LANDING, '[policies.a]\nuse = "expert"\nurl = "x"', r"`url` cannot stand beside `use`"),
    ("", LANDING, '[policies.a]\nuse = "expert"\ninterface = "x"', r"native, huge-bench|huge-b"),
    ("", LANDING, '[policies.a]\nuse = "expert"\ndepends_on = "w"', r"`depends_on` names"),
    ("", LANDING, '[vehicles]\na = "quad"', r"`vehicles.a`:.*kinematic, quadrotor"),
    ("", LANDING, '[vehicles]\na = "dji"', r"`vehicles.a`: dji counts as a real aircraft"),
    ("", LANDING, '[vehicles]\na = "px4"', r"Give --px4"),
    ("", LANDING, '[vehicles.a]\nkind = "px4"\npx4 = "rm -r x"', r"cannot name a program"),
    ("", LANDING, "[faults.a]\nrain = {}", r"`faults.a.rain`.*Choose from: wind, gps, link"),
    ("", LANDING, "[faults.a]\nwind = {}", r"`faults.a.wind` cannot.*take it: quadrotor, px4"),
    (
        "",
        LANDING,
        '[vehicles]\nq = "quadrotor"\n[faults.a]\nwind = { speed = 1 }',
        r"`faults.a`:.*`wind.speed`.*Choose from: from_s, speed_m_s",
    ),
    ("", LANDING, "[rules]\ntolerance = 1", r"`rules.tolerance`.*Choose from: .*tolerance_m"),
]


@pytest.fixture(autouse=True)
def no_real_px4(monkeypatch):
    monkeypatch.delenv("SKYTWIN_PX4", raising=False)


@pytest.mark.parametrize(("head", "tasks", "text", "says"), MISTAKES)
def test_a_mistake_is_named_before_anything_flies(yard, tmp_path, head, tasks, text, says):
    with pytest.raises(SkyTwinError, match=says):
        evaluate(write_suite(tmp_path, yard, text, tasks, head), tmp_path / "out")
    assert not (tmp_path / "out").exists()


def test_a_mistake_takes_the_place_of_an_earlier_junit_report(yard, tmp_path):
    suite = write_suite(tmp_path, yard, "", head="sedes = 1")
    with pytest.raises(SkyTwinError):
        evaluate(suite, tmp_path / "out", "--junit", tmp_path / "report.xml")
    assert "sedes" in (tmp_path / "report.xml").read_text()


def test_variants_are_named_by_what_differs(yard, tmp_path):
    text = policy("a", "Wanderer") + '[policies.b]\nuse = "expert"\n[vehicles]\nq = "quadrotor"\n'
    text += "[faults.calm]\n[faults.windy]\nwind = { speed_m_s = 4 }"
    path = write_suite(tmp_path, yard, text, head="seeds = 3\nfirst_seed = 10")
    suite = read_suite(path)
    assert [v.name for v in suite.variants] == ["a+calm", "a+windy", "b+calm", "b+windy"]
    assert ["wind" in v.vehicle.part.settings for v in suite.variants] == [False, True] * 2
    assert [(n, seed) for _, n, _, seed in suite.flights()] == [(0, 10), (1, 11), (2, 12)] * 4
    status, output = evaluate(path, tmp_path / "out", "--check")
    assert (status, "12 episodes" in output, (tmp_path / "out").exists()) == (0, True, False)


def test_a_benchmarks_own_tasks_are_grouped_by_scene(tmp_path):
    for name in ("U_Mill_0", "U_Farm_0"):
        write_yard(tmp_path / "twins" / name, name=name)
        for split in ("ID_TESTS", "OOD_TESTS"):
            rows = [aerialdojo.task_row(id, name) for id in range(2)]
            aerialdojo.write_partition(tmp_path / "da[t]a", rows, split)
    path = tmp_path / "da[t]a" / "suite.toml"
    path.write_text('scenes = "../twins"\n[[tasks]]\npath = "SemanticOGS/**/Task.json"')
    scenes = [task.scene for _, _, task, _ in read_suite(path).flights()]
    assert ["Farm" in scene for scene in scenes] == [True] * 4 + [False] * 4
    shutil.rmtree(tmp_path / "twins" / "U_Mill_0")
    with pytest.raises(SkyTwinError, match=r"`tasks\.0`.*U_Mill_0, is not at hand"):
        read_suite(path)


def test_a_dataset_that_is_partly_downloaded_is_refused(yard, tmp_path):
    lerobot.write_dataset(tmp_path / "set", [lerobot.Demonstration(lerobot.line(4))] * 2)
    path = write_suite(tmp_path, yard, "", 'path = "set"')
    assert read_suite(path).flights_per_variant == 2
    next(tmp_path.glob("set/data/*/*1.parquet")).unlink()
    with pytest.raises(SkyTwinError, match="1 of its 2 episodes"):
        read_suite(path)


def test_a_suite_reads_the_same_however_it_is_saved(yard, tmp_path):
    path = write_suite(tmp_path / "mes vols é", yard, policy('"élan"', "Wanderer"))
    clean, text = read_suite(path), path.read_text()
    for encoding in ("utf-8-sig", "utf-16"):
        path.write_bytes(f"\n\n{text}".replace("\n", "\r\n").encode(encoding))
        assert read_suite(path) == clean


@pytest.mark.parametrize("path", sorted((ROOT / "configs/suites").iterdir()), ids=lambda p: p.name)
def test_the_example_suites_are_well_formed(path):
    assert read_suite_file(path).tasks


def append(path, text="\n# changed\n"):
    path.write_text(path.read_text() + text)


def swap(path, old, new):
    path.write_text(path.read_text().replace(old, new))


CHANGES = {
    "the tasks": lambda at: swap(at / "suite.toml", "landing", "orbit-h"),
    "the policy a": lambda at: append(at / "mine.py"),
    "the policy a ": lambda at: append(at / "its_helper.py"),
    "the policy a  ": lambda at: append(at / "weights" / "layer.bin"),
    "the scene": lambda at: swap(at / "yard" / "scene.toml", "hut", "shed"),
    "the scene ": lambda at: write_yard(at / "yard", shift_m=(0, 0, 1)),
    "the autopilot": lambda at: append(at / "px4" / "bin" / "px4"),
    "the settings, parameters": lambda at: swap(at / "tune.params", "8", "9"),
    "the rules": lambda at: append(at / "suite.toml", "[rules]\ntolerance_m = 1"),
    "": lambda at: swap(at / "suite.toml", "# gates", "gates"),
    " ": lambda at: (at / "mine.py").touch(),
}


@pytest.mark.parametrize("part", CHANGES)
def test_each_change_that_could_alter_a_result_is_noticed(tmp_path, monkeypatch, part):
    text = policy("a", "Wanderer") + 'depends_on = "weights"\n'
    text += '[vehicles.p]\nkind = "px4"\nparameters = "tune.params"\n'
    path = write_suite(tmp_path, write_yard(tmp_path / "yard"), text, head='# gates = "success>0"')
    (tmp_path / "tune.params").write_text("MPC_XY_VEL_MAX 8\n")
    (tmp_path / "weights").mkdir()
    for name in ("its_helper.py", "weights/layer.bin"):
        (tmp_path / name).write_text("X = 1\n")
    append(
        tmp_path / "mine.py", "import sys\nsys.modules.pop('its_helper', 0)\nimport its_helper\n"
    )
    px4 = str(write_build(tmp_path / "px4").folder)
    before = fingerprint_of(read_suite(path, {"px4": px4})).digests
    CHANGES[part](tmp_path)
    after = fingerprint_of(read_suite(path, {"px4": px4})).digests
    changed = [name for name in after if after[name] != before[name]]
    assert [name.startswith(part.strip()) for name in changed] == [True] * bool(part.strip())
