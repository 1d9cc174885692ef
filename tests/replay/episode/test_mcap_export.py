import json
from dataclasses import replace

import numpy as np
import pytest
from mcap.reader import make_reader
from rosbags.highlevel import AnyReader

from skytwin_core.utils.errors import SkyTwinError
from skytwin_core.utils.validation import plain
from skytwin_replay.episode.episode import Frame
from skytwin_replay.episode.mcap.export import write_episode
from skytwin_replay.episode.mcap.reader import read_recording
from skytwin_replay.episode.scene_resolver import SceneResolver
from skytwin_replay.episode.scoring_config import ScoringConfig
from skytwin_replay.readers.base import LoadOptions
from skytwin_replay.runs.run import load_run
from tests.conftest import ROOT
from tests.support import samples
from tests.support.exporting import flight_log
from tests.support.files import aerialdojo, lerobot


def flat(value, key=""):
    if not isinstance(value, dict | list):
        return {key: value}
    items = value.items() if isinstance(value, dict) else enumerate(value)
    return {k: v for name, item in items for k, v in flat(item, f"{key}/{name}").items()}


def assert_results_survive(paths, folder, scenes=None, every=1, **folders):
    """Returns the episodes as they were read back."""
    run = load_run(
        paths, LoadOptions(SceneResolver(folder=scenes), **folders, rules=ScoringConfig())
    )
    assert run.results
    copies = []
    for number, (source, before) in enumerate(zip(run.sources, run.results, strict=True)):
        if number % every == 0:
            file = folder / f"copy-{number}.mcap"
            write_episode(file, source.read())
            (after,) = load_run(
                [file], LoadOptions(run.options.scenes, rules=ScoringConfig())
            ).results
            after = replace(after, path=before.path, name=before.name)
            assert flat(plain(after)) == pytest.approx(flat(plain(before)), abs=1e-6)
            copies.append(read_recording(file))
    return copies


def test_rollouts_keep_both_sets_of_scores_even_with_nan_and_degrees(tmp_path):
    samples.write_run(tmp_path)
    broken, in_degrees = samples.landing_rows(), samples.landing_rows() * (1, 1, 1, 180 / np.pi)
    broken[20], broken[21, 0] = np.nan, np.inf
    samples.write_rollout(tmp_path / "run", 3, broken)
    samples.write_rollout(tmp_path / "run", 4, in_degrees, in_degrees)
    copies = assert_results_survive(
        [tmp_path / "run"], tmp_path, tmp_path / "scenes", stages=tmp_path / "stages"
    )
    assert len(copies) == 5
    assert np.array_equal(copies[3].reported.predicted, broken, equal_nan=True)


@pytest.mark.parametrize("with_tasks", [True, False])
def test_searches_keep_the_evaluators_word_with_or_without_a_path(tmp_path, with_tasks):
    rows = [aerialdojo.task_row(str(id), goal=(10 + id, 0, -5)) for id in range(3)]
    aerialdojo.write_partition(tmp_path / "tasks", rows)
    consoles = [
        aerialdojo.evaluate(0, rows[0], "F" * 9 + "."),
        aerialdojo.evaluate(1, rows[1], "FFL", blocked_at=0.4),
        aerialdojo.evaluate(2, rows[2], "FFFF.")[:2],
    ]
    aerialdojo.write_run(tmp_path / "run", consoles, summary=None)
    tasks = tmp_path / "tasks" if with_tasks else None
    copies = assert_results_survive([tmp_path / "run"], tmp_path, tasks=tasks)
    assert [copy.has_ended for copy in copies] == [True, True, False]
    assert copies[0].task.goal_unknown != with_tasks


def test_reference_recordings_stay_references_and_keep_their_pictures(tmp_path):
    aerialdojo.write_recording(tmp_path / "dojo", aerialdojo.task_row("7"), "FFF")
    shown = lerobot.Demonstration(lerobot.line(6))
    lerobot.write_dataset(tmp_path / "lerobot", [shown])
    copies = assert_results_survive([tmp_path / "dojo", tmp_path / "lerobot"], tmp_path)
    assert [copy.is_reference for copy in copies] == [True, True]
    down = [frame for copy in copies for frame in copy.frames if frame.load().shape[0] == 4]
    assert [frame.load()[0, 0].tolist() for frame in down[3::4]] == [[n, 3, 0] for n in range(4)]


def test_files_of_the_first_release_keep_their_results(tmp_path):
    assert_results_survive([ROOT / "tests/stored/v1"], tmp_path)


@pytest.mark.parametrize("start_s", [100.0, -3.3, 1.7e9, 4e9])
def test_a_log_keeps_its_clock_marks_and_scored_span(tmp_path, start_s):
    log = flight_log(start_s, finished=False)
    write_episode(tmp_path / "log.mcap", log)
    copy = read_recording(tmp_path / "log.mcap")
    assert copy.flown.t_s - start_s == pytest.approx([2, 3, 5, 6, 7, 8], abs=1e-6)
    assert copy.flown.resets.tolist() == [False, False, True, False, True, False]
    assert (copy.events, copy.has_ended, copy.step_t_s) == (log.events, False, None)
    with AnyReader([tmp_path / "log.mcap"]) as reader:
        assert reader.duration / 1e9 == pytest.approx(11)


def test_times_that_cannot_be_seconds_are_refused(tmp_path):
    early = flight_log(0).events
    with pytest.raises(SkyTwinError, match="Are they in seconds"):
        write_episode(tmp_path / "log.mcap", flight_log(1.7e12, events=early))


def test_the_header_is_strict_json(tmp_path):
    write_episode(tmp_path / "log.mcap", flight_log(scored_span_s=(-np.inf, np.inf)))
    with AnyReader([tmp_path / "log.mcap"]) as reader:
        connection, _, raw = next(reader.messages())
        text = reader.deserialize(raw, connection.msgtype).data
    assert json.loads(text, parse_constant=pytest.fail)["scored_span_s"][1] == "Infinity"


def test_a_killed_flight_is_finished_for_every_tool(tmp_path):
    killed = tmp_path / "killed.mcap"
    recorder = samples.start_recording(killed)
    samples.record_steps(recorder, range(20))
    recorder.close()
    with killed.open("rb") as file:
        last = make_reader(file).get_summary().chunk_indexes[-1]
    killed.write_bytes(killed.read_bytes()[: last.chunk_start_offset + last.chunk_length + 5])
    assert not read_recording(killed).has_ended

    write_episode(tmp_path / "mended.mcap", read_recording(killed))
    mended = read_recording(tmp_path / "mended.mcap")
    assert (mended.finished, mended.ending, len(mended.flown)) == (True, "interrupted", 20)
    assert ["recovered" in note for note in mended.notes] == [True]
    with AnyReader([tmp_path / "mended.mcap"]) as reader:
        assert reader.topics["/skytwin/true"].msgcount == 20


def test_a_frame_that_cannot_be_read_costs_only_itself(tmp_path, caplog):
    def damaged():
        raise SkyTwinError("video.mp4: cut off.")

    picture = np.full((4, 4, 3), 7, np.uint8)
    frames = Frame(101, "eye", damaged), Frame(102, "eye", lambda: picture)
    write_episode(tmp_path / "log.mcap", flight_log(frames=frames))
    assert [frame.t_s for frame in read_recording(tmp_path / "log.mcap").frames] == [102]
    assert "1 of 2 frames are left out: video.mp4" in caplog.text


@pytest.mark.slow
def test_the_conformance_data_keeps_its_results(data, tmp_path):
    bench = data / "huge-bench"
    stages = bench / "stage_annotations"
    assert_results_survive([bench / "rollouts"], tmp_path, bench / "data_3d", 3, stages=stages)
    assert_results_survive([data / "aerialdojo"], tmp_path, every=3, tasks=data / "aerialdojo")
    assert_results_survive([data / "logs", data / "px4"], tmp_path)
