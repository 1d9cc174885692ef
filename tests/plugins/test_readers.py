"""Log formats, readers and exporters from plugins."""

import pytest
from typer.testing import CliRunner

import skytwin
from skytwin import SkyTwinError
from skytwin.cli.main import app
from skytwin_replay.readers.base import LoadOptions
from skytwin_replay.runs.run import load_run

CODE = """
import sys
import numpy as np
from skytwin import Episode
from skytwin.plugins import *

def track(t_s=(0, 1, 2)):
    return Trajectory.level(t_s, [(0, 0, 5), (3, 0, 5), (6, 0, 5)], np.zeros(3))

def source(path, read=None):
    task = Task(route=Route(track().positions_m, np.zeros(3)))
    return Source(path, path.stem, (path,), read or (lambda: Episode(path, task, true=track())))

IT = {}
"""
LOG = "LogFormat(description='acme logs', matches=lambda path, head: {}, read=lambda files: {})"
IS_OURS, READ = "head.startswith(b'ACME')", "[Log('acme', estimated=track())]"
READER = "Reader(description='acme runs', find=lambda files, options: {})"
TRACK = "time,x,y,z\n0,0,0,5\n1,1,0,5\n2,2,0,5\n"


@pytest.fixture
def logs(tmp_path):
    folder = tmp_path / "logs"
    folder.mkdir()
    (folder / "a.json").write_text("ACME")
    (folder / "b.csv").write_text("ACME," + TRACK.replace("\n", "\n0,", 3))
    (folder / "plain.csv").write_text(TRACK)
    return folder


@pytest.fixture
def add(install_plugin):
    return lambda kind, group="readers": install_plugin(
        CODE.format(kind), **{group: {"acme": "IT"}}
    )


def opened(path):
    run = load_run([path], LoadOptions())
    return sorted(result.name for result in run.results), {item.reason for item in run.skipped}


def test_a_log_format_is_asked_about_any_suffix_and_before_csv_tracks(add, logs):
    add(LOG.format(IS_OURS, READ))
    sources = {p.name: skytwin.read_episode(p).metadata.log.source for p in logs.iterdir()}
    assert sources["a.json"] == sources["b.csv"] == "acme" != sources["plain.csv"]
    assert opened(logs) == (["a", "b", "plain"], set())
    (logs / "other").write_text("?")
    assert "CSV tracks and acme logs" in opened(logs / "other")[1].pop()


@pytest.mark.parametrize(
    ("read", "complaint"),
    [
        ("1 / 0", "ZeroDivisionError"),
        ("sys.exit()", "it called exit"),
        ("Log('acme')", "must return a list of Log"),
        ("[Log('acme', estimated=track((0, 1)))]", "for each of its times"),
        ("[Log('acme', estimated=track((0, 2, 1)))]", "must rise"),
    ],
)
def test_logs_that_a_format_fails_on_are_skipped_for_one_reason(add, logs, read, complaint):
    add(LOG.format(IS_OURS, read))
    names, (reason,) = opened(logs)
    assert names == ["plain"]
    assert "acme 1.0 failed in its reader `acme`" in reason
    assert complaint in reason


@pytest.mark.parametrize(
    "kind", [LOG.format("head[99]", READ), READER.format("files[99]"), READER.format("files")]
)
def test_a_reader_that_fails_to_search_gets_one_warning(add, logs, caplog, kind):
    add(kind)
    assert opened(logs) == (["b", "plain"], set())
    (message,) = caplog.messages
    assert "acme 1.0 failed in its reader `acme`" in message


def test_a_reader_gives_episodes_with_tasks(add, logs):
    add(READER.format("[source(file) for file in files if file.suffix == '.json']"))
    (result,) = skytwin.score(logs / "a.json")
    assert result.metrics["avg_tcr"] == 1
    add(READER.format("[source(file, dict) for file in files if file.suffix == '.json']"))
    assert "acme 1.0 failed" in opened(logs / "a.json")[1].pop()


def export(logs):
    words = ["export", str(logs / "plain.csv"), "--to", str(logs.parent / "out.ACME")]
    return CliRunner().invoke(app, words, catch_exceptions=False).exit_code


def test_an_exporter_writes_its_suffix_and_replaces_no_file_that_it_does_not_know(add, logs):
    write = "file.write_text(f'{runs[0].results[0].name} {len(runs[0].sources[0].read().flown)}')"
    add(f"Exporter(what='a list', write=lambda runs, file, _: {write})", "exporters")
    assert export(logs) == 0
    assert (logs.parent / "out.ACME").read_text() == "plain 3"
    with pytest.raises(SkyTwinError, match="is not a list that SkyTwin wrote"):
        export(logs)


@pytest.mark.parametrize("write", ["None", "(file.write_text('half'), sys.exit(0))"])
def test_an_exporter_that_fails_is_named_and_leaves_no_file(add, logs, write):
    add(f"Exporter(what='a list', write=lambda runs, file, _: {write})", "exporters")
    with pytest.raises(SkyTwinError, match=r"acme 1\.0 failed in its exporter `acme`"):
        export(logs)
    assert list(logs.parent.glob("*.ACME")) == []
