"""A resume never mixes policies, and a variant that is added extends the run."""

import shutil

import numpy as np
import pytest

import skytwin
from skytwin import SkyTwinError
from skytwin_eval.suites.resume import ledger
from skytwin_eval.suites.resume.fingerprint import fingerprint_of
from skytwin_eval.suites.suite import read_suite
from skytwin_hil.policies.python.loading import load_object
from tests.eval.suites.suites import evaluate, opened, policy, results_in, rows_of, write_suite
from tests.support.files import aerialdojo

BUSY = """
import glob, json, os, pathlib, subprocess, sys
import numpy as np
from skytwin import Stop

HERE = pathlib.Path(__file__).parent
sys.path.append(str(HERE.parent / "library"))
GAINS = np.load(HERE / "gains.npy")
ENGINE = HERE / "engines" / "net.onnx"

class Busy:
    def __init__(self, checkpoint, notes, vendor_key, api_key):
        self.checkpoint, self.notes = pathlib.Path(checkpoint), notes
        self.latest = np.load(max(glob.glob(str(HERE / "history" / "*.npy"))))
        self.settings = json.loads((HERE / "settings.json").read_text())
        (HERE / "token.txt").read_text()
        if not (HERE / "features.npy").exists():
            np.save(HERE / "features.npy", GAINS)
        np.load(HERE / "features.npy")

    def act(self, observation):
        from steering import rules
        for log in (self.notes, self.checkpoint / "seen.txt", self.checkpoint / str(os.getpid())):
            with open(log, "a") as file:
                file.write("flew")
        subprocess.run(["sh", "-c", "echo $$ > answer.txt"], cwd=HERE)
        (HERE / "answer.txt").read_text()
        return Stop()
"""


def write(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)


def swap(path, old, new):
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new))


@pytest.fixture(scope="module")
def begun(yard, tmp_path_factory):
    """A project whose policy has flown, in a real worker, and a copy from which to restore it."""
    home = tmp_path_factory.mktemp("begun") / "home"
    at = home / "project"
    for name in (
        "checkpoint/params/layer",
        "checkpoint/config.yaml",
        "engines/net.onnx",
        "notes.txt",
    ):
        write(at / name, "1")
    write(home / "library/steering/__init__.py", "")
    write(home / "library/steering/rules.py", "GAIN = 1")
    write(at / "busy.py", BUSY)
    write(at / "token.txt", "first")
    write(at / "settings.json", '{"speed": 1, "apiKey": "madeUp0001first"}')
    (at / "history").mkdir()
    for name in ("gains.npy", "history/100.npy"):
        np.save(at / name, [1.0])
    arguments = f'checkpoint = "{at}/checkpoint", notes = "{at}/notes.txt", '
    arguments += 'vendor_key = "madeUp0002first", api_key = { env = "BUSY_KEY" }'
    text = policy("a", "Busy", arguments).replace("mine.py", "busy.py") + 'label = "one"\n'
    suite = write_suite(at, yard, text, head="seeds = 2")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("BUSY_KEY", "madeUp0003first")
        assert "2 flown" in evaluate(suite, at / "run", "--workers", 1)[1]
    assert [row["cause"] == "policy_error" for row in rows_of(at / "run")] == [False, False]
    return home, shutil.copytree(home, home.with_name("kept"))


@pytest.fixture
def at(begun, monkeypatch):
    shutil.rmtree(begun[0])
    monkeypatch.setenv("BUSY_KEY", "madeUp0004second")
    return shutil.copytree(begun[1], begun[0]) / "project"


CHANGES = {
    "params/layer was changed": lambda at: write(at / "checkpoint/params/layer", "2"),
    "config.yaml is gone": lambda at: (at / "checkpoint/config.yaml").unlink(),
    "adapter.bin is new": lambda at: write(at / "checkpoint/adapter.bin", "1"),
    "gains.npy was changed": lambda at: np.save(at / "gains.npy", [2.0]),
    "net.onnx was changed": lambda at: write(at / "engines/net.onnx", "2"),
    "settings.json was changed": lambda at: swap(at / "settings.json", '"speed": 1', '"speed": 2'),
    "history holds other": lambda at: np.save(at / "history/200.npy", [1.0]),
    "rules.py was changed": lambda at: write(at.parent / "library/steering/rules.py", "GAIN = 2"),
}


@pytest.mark.parametrize("words", CHANGES)
def test_a_change_to_what_a_policy_uses_is_named_and_stops_the_resume(at, words):
    CHANGES[words](at)
    with pytest.raises(SkyTwinError, match=rf"changed: the policy a \([^;]*{words}[^;]*\)\. Give"):
        evaluate(at / "suite.toml", at / "run")


def test_logs_caches_new_keys_and_unused_files_do_not_stop_a_resume(at):
    write(at / "token.txt", "second")
    for name in ("settings.json", "suite.toml"):
        swap(at / name, "first", "second")
    write(at.parent / "library/steering/unused.py", "")
    (at / "features.npy").unlink()
    next(at.glob("run/episodes/1-*")).unlink()
    assert "1 flown, 1 reused" in evaluate(at / "suite.toml", at / "run", "--workers", 1)[1]
    assert "0 flown, 2 reused" in evaluate(at / "suite.toml", at / "run")[1]


@pytest.mark.slow
def test_a_library_that_is_found_elsewhere_with_other_code_stops_the_run(at, monkeypatch):
    write(at.parent / "fork/steering/__init__.py", "")
    write(at.parent / "fork/steering/rules.py", "GAIN = 2")
    monkeypatch.setenv("PYTHONPATH", str(at.parent / "fork"), prepend=":")
    next(at.glob("run/episodes/1-*")).unlink()
    assert evaluate(at / "suite.toml", at / "run", "--workers", 1)[0] == 1
    assert (len(rows_of(at / "run")), len(list(at.glob("run/episodes/*")))) == (1, 1)


def test_a_torch_policys_class_and_what_that_imports_are_part_of_it(yard, tmp_path):
    text = '[policies.a]\nkind = "torch"\nfile = "w.pt"\nobject = "nets/net.py:Net"'
    suite = write_suite(tmp_path, yard, text)
    for name, code in {"net": "from .parts import head", "parts": "", "__init__": ""}.items():
        write(tmp_path / f"nets/{name}.py", code)
    before = fingerprint_of(read_suite(suite)).digests
    write(tmp_path / "nets/parts.py", "head = 2")
    after = fingerprint_of(read_suite(suite)).digests
    assert [part for part in after if after[part] != before[part]] == [
        "the policy a: nets/parts.py"
    ]


def test_a_plain_value_from_the_environment_is_part_of_the_policy(
    yard, tmp_path, here, monkeypatch
):
    text = policy("a", "Wanderer", 'draws = { env = "DRAWS" }') + 'label = "one"'
    suite = write_suite(tmp_path, yard, text)
    monkeypatch.setenv("DRAWS", "yes")
    evaluate(suite, tmp_path / "run")
    monkeypatch.setenv("DRAWS", "often")
    with pytest.raises(SkyTwinError, match=r"changed: the policy a\. "):
        evaluate(suite, tmp_path / "run")


def test_a_goal_picture_is_part_of_its_task(yard, tmp_path):
    aerialdojo.write_partition(tmp_path, [aerialdojo.task_row(0)])
    suite = write_suite(tmp_path, yard, "", 'path = "ImageOGS"')
    before = fingerprint_of(read_suite(suite)).digests["the tasks"]
    next(tmp_path.rglob("cart.png")).write_bytes(b"Another picture.")
    assert fingerprint_of(read_suite(suite)).digests["the tasks"] != before


def test_two_policies_each_import_their_own_neighbour_of_one_name(tmp_path):
    for name in ("old", "new"):
        write(tmp_path / name / "its_twin.py", f"NAME = {name!r}")
        write(tmp_path / name / "has_twin.py", "from its_twin import NAME")
    names = [load_object(f"{tmp_path}/{name}/has_twin.py:NAME") for name in ("old", "new", "old")]
    assert names == ["old", "new", "old"]


@pytest.mark.slow
def test_what_one_variant_loads_into_its_module_does_not_reach_the_next(yard, tmp_path):
    code = "NAMES = []\ndef act(seen, name):\n    NAMES.append(name)\n    raise OSError(NAMES[0])"
    write(tmp_path / "keeps.py", code)
    text = "".join(
        f'[policies.{name}]\nkind = "python"\nobject = "keeps.py:act"\narguments.name = "{name}"\n'
        for name in ("old", "new")
    )
    evaluate(write_suite(tmp_path, yard, text), tmp_path / "run", "--workers", 1)
    assert "OSError: new" in rows_of(tmp_path / "run/new")[0]["summary"]


A, B = policy("a", "Wanderer"), policy("b", "Wanderer", "draws = false")
QUADROTOR = '[vehicles]\nq = "quadrotor"\n'
WINDY = "[faults.calm]\n[faults.windy]\nwind = { speed_m_s = 3 }\n"


@pytest.mark.slow
def test_a_run_that_is_extended_twice_is_the_run_of_the_whole_suite(yard, tmp_path, here):
    out, said = tmp_path / "run", []
    for text in (A, A + B, A + B + WINDY):
        suite = write_suite(tmp_path, yard, QUADROTOR + text)
        said.append(evaluate(suite, out)[1])
    assert ("1 flown, 1 reused" in said[1], "2 flown, 2 reused" in said[2]) == (True, True)
    evaluate(suite, whole := tmp_path / "whole")
    names = [sorted(path.relative_to(run) for path in run.rglob("*")) for run in (out, whole)]
    assert (names[0], results_in(out)) == (names[1], results_in(whole))
    assert (len(opened(out).results), opened(out).skipped) == (4, ())
    flown_first = out / "a+calm/episodes/0-landing-0-a+calm.mcap"
    for given in (flown_first, out / "a+calm"):
        assert [each.variant for each in skytwin.score(given, scene=yard.source)] == ["a+calm"]


def test_a_renaming_that_is_cut_short_loses_nothing(yard, tmp_path, here, monkeypatch):
    evaluate(write_suite(tmp_path, yard, A), out := tmp_path / "run")
    suite = write_suite(tmp_path, yard, A + B)
    for name in ("moved_row", "written_whole"):
        with monkeypatch.context() as patch:
            patch.setattr(ledger, name, lambda *_: 1 / 0)
            with pytest.raises(ZeroDivisionError):
                evaluate(suite, out)
    assert "1 flown, 1 reused" in evaluate(suite, out)[1]


def test_the_next_checkpoint_may_join_the_folder_of_the_last(yard, tmp_path, here):
    def variant(step):
        return policy(f"at{step}", "Wanderer", f'draws = ["{tmp_path}/steps", {step}]')

    write(tmp_path / "steps/100.bin", "1")
    evaluate(write_suite(tmp_path, yard, variant(100)), out := tmp_path / "run")
    write(tmp_path / "steps/200.bin", "2")
    suite = write_suite(tmp_path, yard, variant(100) + variant(200))
    assert "1 flown, 1 reused" in evaluate(suite, out)[1]
    assert "0 flown, 2 reused" in evaluate(suite, out)[1]


def test_a_variant_may_be_corrected_until_it_has_flown_and_never_dropped_after(
    yard, tmp_path, here
):
    out = tmp_path / "run"
    evaluate(write_suite(tmp_path, yard, A + policy("b", "Wanderer", "draw = 0")), out)
    assert "1 flown, 1 reused" in evaluate(write_suite(tmp_path, yard, A + B), out)[1]
    with pytest.raises(SkyTwinError, match="the variant a, which the suite no longer has"):
        evaluate(write_suite(tmp_path, yard, B), out)
    write(out / "c/episodes/0-landing-0-c.mcap", "Precious.")
    with pytest.raises(SkyTwinError, match="not the run's own"):
        evaluate(write_suite(tmp_path, yard, A + B + policy("c", "Wanderer")), out)
    assert len(results_in(out)) == 2
