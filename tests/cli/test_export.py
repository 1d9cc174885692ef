import csv
import resource
import signal
from contextlib import contextmanager
from dataclasses import replace

import numpy as np
import pytest

import skytwin
from skytwin.export import csv as table
from skytwin.export import select
from skytwin_core.utils.errors import SkyTwinError
from skytwin_replay.episode.mcap.export import write_episode
from skytwin_replay.episode.mcap.reader import read_recording
from skytwin_replay.episode.task import Task
from tests.support import samples
from tests.support.exporting import (
    FORMULA,
    export,
    flight_log,
    no_analytics,  # noqa: F401
)
from tests.support.files import aerialdojo


@pytest.fixture
def rollouts(tmp_path):
    return samples.write_run(tmp_path)


@pytest.fixture
def log(tmp_path):
    write_episode(tmp_path / "log.mcap", flight_log())
    return tmp_path / "log.mcap"


def columns_of(path):
    with path.open(newline="", encoding="utf-8") as file:
        return {name: list(cells) for name, *cells in zip(*csv.reader(file), strict=True)}


def numbers(cells):
    return [float(cell) if cell else None for cell in cells]


def test_a_rollout_becomes_a_track_in_the_scene_frame(rollouts, tmp_path):
    folder, *lookups = rollouts
    assert export(f"{folder}#episode_0001", *lookups, "--to", tmp_path / "a.csv") == 0
    assert (tmp_path / "a.csv").read_bytes().startswith(b"t_s,x_m,y_m,z_m,yaw_rad,")
    columns, rows = columns_of(tmp_path / "a.csv"), samples.veering_rows()
    assert numbers(columns["y_m"]) == pytest.approx(rows[:, 1])
    assert numbers(columns["yaw_rad"]) == pytest.approx(np.pi / 2 - rows[:, 3], abs=1e-6)
    assert numbers(columns["off_route_m"])[:30] == pytest.approx(rows[:30, 1], abs=1e-5)
    assert numbers(columns["clearance_m"])[0] == pytest.approx(np.hypot(10, 8))
    assert columns["step"] == [str(step) for step in range(45)]
    assert (columns["stage"][1], columns["stage"][7]) == ("turn", "approach")


def test_a_log_s_table_leaves_out_invalid_poses_and_invents_none(log, tmp_path):
    export(log, "--to", tmp_path / "a.csv")
    columns = columns_of(tmp_path / "a.csv")
    assert numbers(columns["x_m"]) == [0, 1, 2, 3, 5, 6, 7, 8, 9, 10]
    assert ("".join(columns["reset"]), "".join(columns["scored"])) == ("0000101000", "0011111100")
    assert numbers(columns["commanded_x_m"]) == [*[None] * 3, 2.5, 4.5, 5.5, 6.5, 7.5, None, None]
    assert "step" not in columns


def test_a_spreadsheet_runs_none_of_the_text(tmp_path):
    task = Task(instruction=f"\t{FORMULA}\nthen;-2+3")
    write_episode(tmp_path / "log.mcap", flight_log(task=task))
    export(tmp_path / "log.mcap", "--to", tmp_path / "a.csv")
    columns = columns_of(tmp_path / "a.csv")
    assert columns["instruction"][0] == f"' {FORMULA} then;'-2+3"
    assert columns["mode"][:4] == ["", "Takeoff", "Takeoff", "'@Offboard"]
    assert columns["events"][0] == f"message: {FORMULA}"


def test_many_episodes_for_a_format_of_one_come_with_addresses_that_work(tmp_path):
    rows = [aerialdojo.task_row(str(id), goal=(10 + id, 0, -5)) for id in range(2)]
    aerialdojo.write_partition(tmp_path / "tasks", rows)
    consoles = [aerialdojo.evaluate(n, row, "F" * (n + 2) + ".") for n, row in enumerate(rows)]
    run = aerialdojo.write_run(tmp_path / "run", consoles, summary=None)
    rest = "--tasks", tmp_path / "tasks", "--to", tmp_path / "a.mcap"
    with pytest.raises(SkyTwinError, match="holds one episode, and this is 2") as refusal:
        export(run, *rest)
    assert not (tmp_path / "a.mcap").exists()
    export(str(refusal.value).splitlines()[-1].strip(" '"), *rest)
    assert len(read_recording(tmp_path / "a.mcap").flown) == 4


def test_an_episode_file_remembers_the_scene_that_was_given(rollouts, tmp_path):
    export(f"{rollouts[0]}#episode_0001", *rollouts[1:], "--to", tmp_path / "a.mcap")
    (result,) = skytwin.score(tmp_path / "a.mcap")
    assert result.diagnosis.cause == "collision"


def test_a_search_with_no_path_has_no_track(tmp_path):
    run = aerialdojo.write_run(tmp_path, [aerialdojo.evaluate(0, aerialdojo.task_row("0"), "F.")])
    with pytest.raises(SkyTwinError, match="holds no path"):
        export(run / "results.jsonl", run / "console.txt", "--to", tmp_path / "a.csv")


def test_a_wrong_name_is_answered_with_the_right_ones(rollouts, tmp_path):
    with pytest.raises(SkyTwinError, match=r"(?s)named `first`.*episode_0002"):
        export(f"{rollouts[0]}#first", "--to", tmp_path / "a.csv")


def test_a_damaged_neighbour_matters_only_where_it_was_asked_for(log, tmp_path):
    (tmp_path / "other.mcap").write_text("not an episode")
    assert export(f"{tmp_path}#l*", "--to", tmp_path / ".a.csv") == 0
    assert export(tmp_path, "--to", tmp_path / ".a.csv") == 1


def test_loose_files_form_one_run_except_in_a_film(tmp_path):
    (tmp_path / "c#1.mcap").touch()
    paths = [tmp_path / "a.mcap", tmp_path, tmp_path / "b.ulg#2", tmp_path / "c#1.mcap"]
    names = [[pick.name for pick in picks] for picks in select.grouped(paths, apart=False)]
    assert names == [[None, "2", None], [None]]
    assert len(select.grouped(paths, apart=True)) == 4


@pytest.mark.parametrize("flags", [["--draft"], ["--camera", "chase"]])
def test_film_flags_are_refused_for_other_formats(log, tmp_path, flags):
    with pytest.raises(SkyTwinError, match=f"{flags[0]} is for a film"):
        export(log, "--to", tmp_path / "a.csv", *flags)


def test_no_input_is_overwritten(rollouts, log, tmp_path):
    rollout = next(rollouts[0].rglob("episode_0000"))
    (rollout / "gt_pred_side_by_side.mp4").write_text("frames")
    (tmp_path / "damaged.mcap").write_text("worth mending")
    (tmp_path / "link.mcap").symlink_to(log)
    (tmp_path / "mesh.csv").symlink_to(next(tmp_path.rglob("*.obj")))
    (tmp_path / "stages.csv").symlink_to(next(tmp_path.rglob("*.jsonl")))
    (tmp_path / "rules.csv").write_text("tolerance_m = 2")
    write_episode(tmp_path / "planned.mcap", flight_log())
    before = {path: path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()}
    for *arguments, to in [
        (log, log),
        (log, tmp_path / "link.mcap"),
        (f"{tmp_path}#episode_0000", log),
        (log, tmp_path / "damaged.mcap", tmp_path / "damaged.mcap"),
        (rollout, rollout / "gt_pred_side_by_side.mp4"),
        (rollout, *rollouts[1:], tmp_path / "mesh.csv"),
        (log, tmp_path / "stages.csv"),
        (log, "--reference", tmp_path / "planned.mcap", tmp_path / "planned.mcap"),
        (log, "--rules", tmp_path / "rules.csv", tmp_path / "rules.csv"),
    ]:
        with pytest.raises(SkyTwinError, match="Give --to another file"):
            export(*arguments, "--to", to)
    assert before == {path: path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()}


@contextmanager
def no_file_larger_than(size):
    """Writes then fail part of the way, as on a full disk."""
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    handler = signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
        signal.signal(signal.SIGXFSZ, handler)


@pytest.mark.parametrize("name", ["a.csv", "a.mcap", "a.rrd"])
def test_a_full_disk_leaves_the_earlier_export_as_it_was(log, tmp_path, name):
    to = tmp_path / "out" / name
    export(log, "--to", to)
    earlier = to.read_bytes()
    refusal = pytest.raises(SkyTwinError, match=f"{name}: cannot write here")
    with refusal, no_file_larger_than(len(earlier) // 2):
        export(log, "--to", to)
    assert {path.name: path.read_bytes() for path in to.parent.iterdir()} == {name: earlier}


def test_ctrl_c_leaves_nothing(log, tmp_path, monkeypatch):
    def interrupted(runs, path, choices):
        path.write_text("t_s,x_m")
        raise KeyboardInterrupt

    monkeypatch.setattr(table, "EXPORTER", replace(table.EXPORTER, write=interrupted))
    assert export(log, "--to", tmp_path / "out" / "a.csv") == 130
    assert not any((tmp_path / "out").iterdir())
