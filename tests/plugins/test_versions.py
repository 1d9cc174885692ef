"""No result outlives the plugin that made it, and `doctor` says what is installed."""

import json
import os
import shutil

import pytest

import skytwin
from skytwin import SkyTwinError
from skytwin.cli import doctor_checks
from skytwin_replay.runs.index_trust import OTHER_PLUGINS
from tests.eval.suites.suites import evaluate, rows_of, write_suite
from tests.plugins.test_flying import SIMULATED
from tests.support import commands
from tests.support.scenes.yard import write_yard

SLED = SIMULATED.format(follow="[state]", kind="real=False, make=Sled")
METRIC = "\nLUCK = Metric('luck', 'Luck', 'How lucky it was', lambda flight: {}, 'higher')"


@pytest.fixture
def add(install_plugin):
    def add(value, version="1.0", more=""):
        kinds = {"metrics": {"luck": "LUCK"}, "vehicles": {"sled": "IT"}}
        install_plugin(more + SLED + METRIC.format(value), version=version, **kinds)

    return add


def luck(path):
    return [result.metrics.get("luck") for result in skytwin.score(path)]


def test_cached_results_follow_an_install_an_upgrade_an_edit_and_a_repair(
    add, plugin_site, tmp_path, monkeypatch
):
    (track := tmp_path / "track.csv").write_text("time,x,y,z\n0,0,0,5\n1,1,0,5\n")
    from_outside = "int(__import__('os').environ['LUCK'])"
    assert luck(track) == [None]
    for value, version, expected in [(1, "1.0", 1), (2, "1.0", 1), (2, "1.1", 2)]:
        monkeypatch.setenv("LUCK", str(value))
        add(from_outside, version)
        assert luck(track) == [expected]
    add(3, "1.1")
    assert luck(track) == [3]

    add(4, more="import acmes_dependency\n")
    assert luck(track) == [None]
    (plugin_site / "acmes_dependency.py").touch()
    add(4, more="import acmes_dependency\n")
    assert luck(track) == [4]


def test_a_suite_uses_plugins_in_its_workers_and_remembers_their_versions(
    add, install_plugin, tmp_path
):
    crossed = '[policies]\nexpert = "expert"\n[vehicles]\nsled = "sled"'
    suite = write_suite(tmp_path, write_yard(tmp_path / "yard"), crossed, head='frames = "none"')
    run = tmp_path / "run"
    add(7)
    assert evaluate(suite, run, "--workers", 1)[0] == 0
    assert [(row["vehicle"], row["luck"]) for row in rows_of(run)] == [("sled", 7)]
    assert json.loads((run / "run.json").read_text())["versions"]["acme"] == "1.0"
    install_plugin("", package="unused", exporters={"kml": "KML"})
    assert evaluate(suite, run, "--workers", 1)[0] == 0

    add(8, version="2.0")
    with pytest.raises(SkyTwinError, match="these have changed: the plugin acme"):
        evaluate(suite, run)
    assert luck(run) == [8]
    shutil.rmtree(run / "episodes")
    (kept,) = skytwin.score(run)
    assert (kept.metrics["luck"], kept.metrics["collision"]) == (7, False)
    assert OTHER_PLUGINS in kept.notes


def test_doctor_has_a_line_for_each_plugin(add, install_plugin):
    add(1)
    install_plugin("raise SystemExit", "broken", metrics={"a": "A"}, tasks={"b": "B"})
    install_plugin("", "misspelt", metric={"c": "C"})
    sound, broken, misspelt = doctor_checks.check_plugins()
    assert sound == (True, "acme 1.0 adds the metric `luck`, the vehicle `sled`.")
    assert (broken.passed, broken.text.count("broken 1.0 cannot be loaded")) == (False, 1)
    assert (misspelt.passed, "`skytwin.metric`" in misspelt.text) == (False, True)


def test_help_loads_no_plugin_and_nothing_heavy(add):
    add(1)
    done = commands.skytwin("export", "--help", env=os.environ | {"PYTHONPROFILEIMPORTTIME": "1"})
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "skytwin_core.utils.registry" in imported
    assert not imported & {"acme", "numpy", "skytwin_hil.policies"}
