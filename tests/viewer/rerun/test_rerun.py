import gc
import io
import socket
import sys
import urllib.parse
import urllib.request
import weakref
from collections import defaultdict
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import numpy as np
import PIL.Image
import psutil
import pytest
import rerun as rr
from markdown_it import MarkdownIt
from rerun.chunk import McapReader, RrdReader
from scipy.spatial.transform import Rotation

from skytwin.cli.main import app
from skytwin.cli.options.inputs import open_runs
from skytwin_core.geometry.camera import Intrinsics, Mount
from skytwin_core.utils.errors import SkyTwinError
from skytwin_replay.episode.episode import Decision, Event, Frame
from skytwin_replay.episode.mcap.export import write_episode
from skytwin_replay.episode.mcap.reader import read_recording
from skytwin_replay.episode.scoring_config import ScoringConfig
from skytwin_replay.episode.task import Task
from skytwin_scene.splats.formats.ply import write_ply
from skytwin_viewer.model.catalog import Catalog
from skytwin_viewer.model.episode.view import EpisodeView
from skytwin_viewer.rerun import streaming
from skytwin_viewer.rerun.incremental import IncrementalSender
from skytwin_viewer.rerun.recording import Recording
from skytwin_viewer.rerun.saving import write_rrd
from skytwin_viewer.rerun.streaming import Streamer
from tests.conftest import ROOT
from tests.support import samples
from tests.support.commands import serving
from tests.support.exporting import (
    export,
    flight_log,
    no_analytics,  # noqa: F401
)
from tests.support.files import aerialdojo
from tests.support.scenes.splat_samples import random_splats, splats_at

DOWN = Mount("belly cam/1", Intrinsics.from_fov(16, 12, 60), pitch_deg=-90)


def contents(path):
    """By `entity component`: the time and the values of each row, in order. Static is None."""
    found = defaultdict(list)
    for chunk in RrdReader(path).stream().to_chunks():
        batch = chunk.to_record_batch()
        times_s = [None] * len(batch)
        if not chunk.is_static:
            times_s = batch["time"].to_numpy() / np.timedelta64(1, "s")
        for name in (name for name in batch.schema.names if ":" in name):
            rows = zip(times_s, batch[name].to_pylist(), strict=True)
            found[f"{chunk.entity_path} {name.split(':')[1]}"] += [
                r for r in rows if r[1] is not None
            ]
    return {key: sorted(rows, key=lambda row: row[0] or 0) for key, rows in found.items()}


def values(rows):
    return np.array([value[0] for _, value in rows])


def changes(rows):
    return [(pytest.approx(t_s), state) for t_s, (state,) in rows]


def runs_of(*paths, scene=None):
    return open_runs([paths], ScoringConfig(), scene=scene)


@pytest.fixture
def crash(tmp_path):
    """The veering landing, with a camera, in the yard."""
    folder, *lookups = samples.write_run(tmp_path)
    export(f"{folder}#episode_0001", *lookups, "--to", tmp_path / "crash.mcap")
    picture = np.random.default_rng(0).integers(0, 256, (6, 8, 3), dtype=np.uint8)
    frames = (Frame(1.0, DOWN.name, lambda: picture),)
    episode = replace(read_recording(tmp_path / "crash.mcap"), mounts=(DOWN,), frames=frames)
    write_episode(tmp_path / "seen.mcap", episode)
    return [tmp_path / "seen.mcap", "--scenes", tmp_path / "scenes"], picture


def test_a_recording_holds_the_flight_and_its_analysis(crash, tmp_path):
    arguments, picture = crash
    assert export(*arguments, "--to", tmp_path / "a.rrd") == 0
    held, rows = contents(tmp_path / "a.rrd"), samples.veering_rows()
    assert values(held["/world/drone translation"]) == pytest.approx(rows[:, :3])
    assert values(held["/world/drone quaternion"])[0] == pytest.approx([0, 0, 0.5**0.5, 0.5**0.5])
    assert values(held["/traces/error/value scalars"])[:30] == pytest.approx(rows[:30, 1], abs=1e-5)
    assert changes(held["/timeline/flown state"])[:2] == [(0, "✓ turn"), (0.8, "✗ approach")]
    assert "✗ collision" in values(held["/verdict text"])[0]
    assert "| Collision | yes |" in values(held["/scores text"])[0]
    assert any("Contact" in text for text in values(held["/events text"]))
    assert len(held["/world/mesh vertex_positions"][0][1]) == 3 * len(samples.yard().faces)

    camera = r"/world/cameras/belly\ cam\/1"
    ((t_s, (png,)),) = held[f"{camera}/image blob"]
    assert t_s == 1.0
    assert np.array_equal(PIL.Image.open(io.BytesIO(bytes(png))), picture)
    assert values(held[f"{camera}/image resolution"]).tolist() == [[8, 6]]
    depth_m = np.frombuffer(bytes(held[f"{camera}/depth buffer"][0][1][0]), np.float32)
    assert depth_m.max() == pytest.approx(20, abs=1e-3)
    # Rerun's matrices go by columns: right, down, forward. It faces east, and looks down.
    assert values(held[f"{camera} mat3x3"])[-1] == pytest.approx(
        [0, -1, 0, -1, 0, 0, 0, 0, -1], abs=1e-6
    )
    assert len(RrdReader(tmp_path / "a.rrd").blueprints()) == 1


def test_a_log_shows_its_modes_and_draws_no_jump_or_hole(tmp_path):
    write_episode(tmp_path / "log.mcap", flight_log())
    export(tmp_path / "log.mcap", "--to", tmp_path / "a.rrd")
    held = contents(tmp_path / "a.rrd")
    moves_m = np.array(held["/world/tracks/flown/0 strips"][0][1])
    assert moves_m[:, 1, 0].tolist() == [1, 2, 3, 6, 8, 9, 10]
    assert len(held["/world/tracks/commanded/0 strips"][0][1]) == 3
    assert changes(held["/timeline/mode state"]) == [(101, "Takeoff"), (102.5, "@Offboard")]
    assert changes(held["/timeline/estimate state"]) == [(104, "no valid position"), (105, "")]
    gaps_s = [t_s for t_s, (z_m,) in held["/traces/height/value scalars"] if np.isnan(z_m)]
    assert gaps_s == [104, 106.5]


def test_markup_stays_text(tmp_path):
    words = "**go** ![a](http://127.0.0.1/a.png) <b>x</b> `y` &amp; \\"
    log = flight_log(task=Task(instruction=f"{words}\n# up"), notes=(words,))
    write_episode(tmp_path / "log.mcap", replace(log, events=(Event(105, "message", words),)))
    export(tmp_path / "log.mcap", "--to", tmp_path / "a.rrd")
    held = contents(tmp_path / "a.rrd")
    for page in ("verdict", "scores"):
        blocks = MarkdownIt().parse(values(held[f"/{page} text"])[0])
        texts = [part.content for b in blocks for part in b.children or () if part.type == "text"]
        assert any(words in text for text in texts)
    assert any(words in text for text in values(held["/events text"]))


def test_splats_keep_their_shapes_and_harmonics(tmp_path):
    splats = random_splats(40, sh_degree=1)
    write_ply(tmp_path / "splats.ply", splats)
    write_episode(tmp_path / "log.mcap", flight_log())
    export(tmp_path / "log.mcap", "--scene", tmp_path / "splats.ply", "--to", tmp_path / "a.rrd")
    held = contents(tmp_path / "a.rrd")
    centres_m, sigmas_m, xyzw, sh = (
        np.array(held[f"/world/splats {part}"][0][1])
        for part in ("centers", "scales", "quaternions", "sh_coefficients")
    )
    rows, given = np.argsort(centres_m[:, 0]), splats[np.argsort(splats.centres_m[:, 0])]
    assert sigmas_m[rows] == pytest.approx(given.sigmas_m, rel=1e-2)
    assert np.abs(np.sum(xyzw[rows][:, [3, 0, 1, 2]] * given.wxyz, axis=1)).min() > 0.999
    assert sh[rows, :3] == pytest.approx(given.sh[:, 1:], abs=1e-2)


def test_a_scene_over_the_budget_is_merged_and_stays_flat_and_whole(tmp_path):
    grid_m = np.stack(np.meshgrid(np.arange(-50.0, 50), np.arange(-50.0, 50), [0.0]), -1)
    write_ply(tmp_path / "splats.ply", splats_at(grid_m.reshape(-1, 3), sigma_m=0.3))
    write_episode(tmp_path / "log.mcap", flight_log())
    runs = runs_of(tmp_path / "log.mcap", scene=str(tmp_path / "splats.ply"))
    write_rrd(tmp_path / "a.rrd", runs[0], most_splats=1000)
    held = contents(tmp_path / "a.rrd")
    centres_m, sigmas_m, xyzw = (
        np.array(held[f"/world/splats {part}"][0][1])
        for part in ("centers", "scales", "quaternions")
    )
    assert 500 < len(centres_m) <= 1000
    assert np.ptp(centres_m[:, :2], axis=0).min() > 85
    widest = np.argmax(sigmas_m.max(axis=1))
    thinnest_axis = Rotation.from_quat(xyzw[widest]).as_matrix()[:, np.argmin(sigmas_m[widest])]
    assert abs(thinnest_axis[2]) > 0.99


def test_a_search_with_no_path_still_has_its_trace_and_verdict(tmp_path):
    aerialdojo.write_run(tmp_path, [aerialdojo.evaluate(0, aerialdojo.task_row("0"), "FFFF.")])
    export(tmp_path, "--to", tmp_path / "a.rrd")
    held = contents(tmp_path / "a.rrd")
    assert values(held["/traces/goal/value scalars"])[-2:].tolist() == [7, 6]
    assert "stopped too far" in values(held["/verdict text"])[0]
    assert "/world/drone translation" not in held


def test_a_policys_own_numbers_are_traces(tmp_path):
    recorder = samples.start_recording(tmp_path / "a.mcap", samples.landing_task())
    samples.record_steps(recorder, range(9))
    for step in (0, 4):
        recorder.decision(step / 5, Decision(step, None, extras={"q/max": step - 0.5}))
    recorder.end(1.6, "stop")
    recorder.close()
    export(tmp_path / "a.mcap", "--to", tmp_path / "a.rrd")
    rows = contents(tmp_path / "a.rrd")[r"/traces/policy.q\/max/value scalars"]
    assert rows == [(0, [-0.5]), (0.8, [3.5])]


def test_a_suite_with_no_episode_yet_is_served_and_awaited(monkeypatch):
    served = []
    monkeypatch.setattr(rr, "serve_web_viewer", lambda web_port, **more: served.append(web_port))
    Streamer(relay_port=0, most_splats=1000).start(Catalog([]).snapshot, web_port=0)
    assert served == [0]


def test_a_suite_that_flies_on_costs_no_more_once_rerun_is_full(tmp_path, monkeypatch, caplog):
    sinks = []
    monkeypatch.setattr(streaming, "MOST_LATER", 2)
    monkeypatch.setattr(rr, "serve_web_viewer", lambda **_: None)
    for name in ("serve_relay", "connect_grpc"):
        monkeypatch.setattr(
            rr.RecordingStream, name, lambda stream, *_, **__: sinks.append(stream.binary_stream())
        )
    write_episode(tmp_path / "0.mcap", flight_log())
    catalog, streamer = Catalog(runs_of(tmp_path)), Streamer(relay_port=0, most_splats=1000)
    streamer.start(catalog.snapshot, web_port=0)
    first_run = weakref.ref(catalog.snapshot.runs[0])
    done = []
    for number in range(1, 5):
        write_episode(tmp_path / f"{number}.mcap", flight_log())
        catalog.refresh()
        streamer.follow(catalog.snapshot)
        done.append(streamer.is_done)
    streamer.close()
    gc.collect()
    assert (len(sinks), done) == (3, [False, True, True, True])
    assert caplog.text.count("has 3 episodes and gets no more") == 1
    assert first_run() is None


def test_a_live_flight_is_sent_once_and_ends_with_its_verdict(tmp_path):
    recorder = samples.start_recording(tmp_path / "live.mcap")
    samples.record_steps(recorder, range(12))
    samples.wait_for(lambda: (tmp_path / "live.mcap").stat().st_size > 500)
    catalog = Catalog(runs_of(tmp_path))
    (entry,) = catalog.snapshot.entries.values()
    recording = Recording(entry, most_splats=1000, listed=False)
    sink = rr.binary_stream(recording.stream)
    (other,) = Catalog(runs_of(ROOT / "tests/stored/v1/landing.mcap")).snapshot.entries.values()
    recording.send(EpisodeView.of(entry), ghosts=[EpisodeView.of(other)])
    samples.record_steps(recorder, range(12, 45))
    recorder.end(44 / 5, "stop")
    recorder.close()
    recording.stream.flush()
    catalog.refresh()
    recording.send(EpisodeView.of(catalog.snapshot.entries[entry.id]))
    (tmp_path / "live.rrd").write_bytes(sink.read())

    held = contents(tmp_path / "live.rrd")
    assert values(held["/world/drone translation"]) == pytest.approx(samples.landing_rows()[:, :3])
    assert len(held["/world/ghosts/0/0 strips"]) == 1
    assert len(held["/traces/speed/value scalars"]) == 45
    assert ["No verdict" in page for page in values(held["/verdict text"])] == [True, False]
    states = {t_s: state for t_s, (state,) in held["/timeline/flown state"]}
    assert list(dict.fromkeys(states.values())) == ["✓ turn", "✓ approach", "✓ descend"]


def test_a_state_change_that_has_moved_is_written_over(tmp_path):
    sender = IncrementalSender(rr.RecordingStream("test"))
    sink = rr.binary_stream(sender.stream)
    sender.states("/lane", {0: "turn", 1: "approach"})
    sender.states("/lane", {0: "turn", 2: "approach"})
    (tmp_path / "a.rrd").write_bytes(sink.read())
    latest = {t_s: state for t_s, (state,) in contents(tmp_path / "a.rrd")["/lane state"]}
    assert latest == {0: "turn", 1: "turn", 2: "approach"}


def test_rerun_s_own_reader_decodes_our_episodes(crash):
    landing = ROOT / "tests/stored/v1/landing.mcap"
    for file in (crash[0][0], landing):
        chunks = McapReader(file).stream().to_chunks()
        batches = [c.to_record_batch() for c in chunks if c.entity_path == "/skytwin/true"]
        key = "InstancePoses3D:translations"
        places_m = [row[0] for b in batches if key in b.schema.names for row in b[key].to_pylist()]
        assert places_m == pytest.approx(read_recording(file).true.positions_m, abs=1e-5)


@pytest.mark.parametrize("command", [["export", "--to", "a.rrd"], ["view", "--rerun"]])
def test_without_the_extra_one_line_says_how_to_get_it(command, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setitem(sys.modules, "rerun", None)
    for name in [name for name in sys.modules if name.startswith("skytwin") and "rerun" in name]:
        monkeypatch.delitem(sys.modules, name)
    monkeypatch.delattr("skytwin.cli.view_rerun", raising=False)
    with pytest.raises(SkyTwinError, match=r'^[^\n]*pip install "skytwin\[rerun\]"$'):
        app([*command, str(ROOT / "tests/stored/v1/landing.mcap")], standalone_mode=False)


@pytest.mark.parametrize("flags", [["--host", "0.0.0.0"], ["--present"], ["--policy", "expert"]])
def test_what_rerun_cannot_do_is_refused(flags):
    landing = str(ROOT / "tests/stored/v1/landing.mcap")
    with pytest.raises(SkyTwinError, match=flags[0]):
        app(["view", landing, "--rerun", *flags], standalone_mode=False)


@contextmanager
def headless_viewer():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    executable = str(Path(sys.executable).with_name("rerun"))
    viewer = rr.Viewer.spawn(headless=True, port=port, executable_path=executable)
    try:
        yield viewer
    finally:
        viewer.quit()


@pytest.mark.slow
def test_the_viewer_follows_a_live_flight_served_on_loopback(tmp_path):
    if sys.platform == "linux" and not any(Path("/usr/share/vulkan/icd.d").glob("*")):
        pytest.skip("Rerun's viewer needs a Vulkan driver, such as mesa-vulkan-drivers")
    recorder = samples.start_recording(tmp_path / "live.mcap")
    samples.record_steps(recorder, range(11))
    samples.wait_for(lambda: (tmp_path / "live.mcap").stat().st_size > 500)
    with serving("view", tmp_path, "--rerun", "--no-browser") as (address, process):
        sockets = psutil.Process(process.pid).net_connections()
        assert {each.laddr.ip for each in sockets} <= {"127.0.0.1", "::1"}
        page = urllib.request.build_opener(urllib.request.ProxyHandler({})).open(address).read()
        assert b"rerun" in page

        def ends_ns():
            recordings = viewer.get_state().recordings
            return [t.end for each in recordings for t in each.timelines if t.name == "time"]

        with headless_viewer() as viewer:
            viewer.open(urllib.parse.unquote(address.partition("url=")[2]))
            samples.wait_for(lambda: ends_ns() == [2 * 10**9], 180)
            samples.record_steps(recorder, range(11, 41))
            recorder.close()
            samples.wait_for(lambda: ends_ns() == [8 * 10**9], 180)
            samples.wait_for(lambda: "Stages" in [v.name for v in viewer.get_state().views], 180)
            assert [view.reports for view in viewer.get_state().views if view.reports] == []
    assert process.returncode == 0
