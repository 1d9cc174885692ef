"""The MP4 file, and which episodes go into it."""

import logging
from dataclasses import replace

import av
import numpy as np
import pytest

from skytwin.export import Choices
from skytwin.export.video import chosen, export
from skytwin_core.utils.errors import SkyTwinError
from skytwin_replay.episode.episode import SearchOutcome
from skytwin_replay.episode.task import Task
from skytwin_viewer.video.encoder import write_video
from tests.support.commands import skytwin
from tests.support.filming import (
    GRASS,
    count_near,
    film_of,
    flight,
    pixel_of,
    run_of,
    write_splat_yard,
)
from tests.support.samples import write_run
from tests.support.scenes.yard import route_task, wall_task

INTO_THE_WALL = [(x, 0, 5) for x in np.linspace(-5.5, 19.5, 26)]


def decoded(path):
    """As a player shows it: by the file's own colour tags."""
    with av.open(path) as container:
        frames = container.decode(video=0)
        return [f.to_ndarray(format="rgb24", src_colorspace=f.colorspace) for f in frames]


@pytest.fixture(scope="module")
def crash(tmp_path_factory):
    """Five seconds that end at the wall."""
    folder = tmp_path_factory.mktemp("crash")
    task = route_task([(x, 0, 5) for x in np.arange(-5.5, 30)], kind="traversal")
    film = film_of(flight(INTO_THE_WALL, task), scene=write_splat_yard(folder))
    film.write(folder / "crash: 1.mp4")
    return film, folder / "crash: 1.mp4"


def test_five_seconds_are_fifty_frames_with_splats_path_and_contact_marker(crash):
    film, path = crash
    frames, planned = decoded(path), film.storyboard.frames
    assert len(frames) == len(planned)
    flying = [frame[24:230] for frame, plan in zip(frames, planned, strict=True) if plan.playing]
    paused = [frame[24:230] for frame, plan in zip(frames, planned, strict=True) if plan.pause]
    assert len(flying) == 50
    assert all(count_near(frame, 255 * np.array(GRASS)) > 20_000 for frame in flying)
    assert (
        count_near(flying[40], (255, 255, 255), 90)
        > count_near(flying[0], (255, 255, 255), 90) + 80
    )
    red, green, blue = np.moveaxis(np.array([flying[-1], paused[15]], int), -1, 0)
    held = [number for number, plan in enumerate(planned) if plan.pause][15]
    row, column = pixel_of((20, 0, 5), film.panes[0].cameras[held])
    above = slice(row - 30, row - 18), slice(column - 20, column + 20)
    marker = ((red > green + 40) & (red > blue + 20) & (blue > green - 10))[:, above[0], above[1]]
    assert marker[0].sum() == 0
    assert marker[1].sum() > 10


def test_the_file_is_h264_in_yuv420p_with_its_index_first(crash):
    with av.open(crash[1]) as container:
        (stream,) = container.streams
        assert (stream.codec_context.name, stream.pix_fmt, stream.average_rate) == (
            "h264",
            "yuv420p",
            10,
        )
    content = crash[1].read_bytes()
    assert content.index(b"moov") < content.index(b"mdat")


def test_chromium_plays_it_to_the_end_in_the_right_colours(crash, browser):
    film, path = crash
    page = browser.new_page()
    page.route("http://127.0.0.1/**", lambda route: route.fulfill(body=""))
    page.goto("http://127.0.0.1/")
    played = page.evaluate(
        """async bytes => {
            const video = Object.assign(document.createElement('video'), {muted: true});
            video.src = URL.createObjectURL(new Blob([new Uint8Array(bytes)], {type: 'video/mp4'}));
            video.playbackRate = 16;
            await video.play();
            await new Promise((done, failed) => { video.onended = done; video.onerror = failed; });
            const canvas = new OffscreenCanvas(480, 270).getContext('2d');
            canvas.drawImage(video, 0, 0);
            return [video.duration, [...canvas.getImageData(150, 190, 1, 1).data]];
        }""",
        list(path.read_bytes()),
    )
    count = len(film.storyboard.frames)
    assert played[0] == pytest.approx(count / 10, abs=0.11)
    assert played[1][:3] == pytest.approx(film.frame(count - 1).getpixel((150, 190)), abs=8)


def test_a_failure_while_drawing_reaches_the_caller(tmp_path):
    def pictures():
        raise SkyTwinError("no picture")
        yield

    with pytest.raises(SkyTwinError, match="no picture"):
        write_video(tmp_path / "x.mp4", pictures(), (64, 36), 10, crf=25)


def flown(task, off_m):
    return flight(task.route.positions_m + np.array([0, off_m, 0]), task)


def test_of_many_episodes_the_worst_is_filmed_and_named(caplog):
    caplog.set_level(logging.INFO, "skytwin")
    [entry] = chosen([run_of(*(flown(wall_task(), off_m) for off_m in (0, 9, 4)))])
    assert entry.index == 1
    assert "Filming 1, the worst of the 3 episodes in run" in caplog.text


def test_two_runs_show_the_worst_task_that_both_flew():
    a, b, c = (replace(wall_task(), instruction=name) for name in "abc")
    left = run_of(flown(a, 0), flown(b, 0), flown(c, 30))
    right = run_of(flown(b, 4), flown(a, 0))
    assert [entry.result.instruction for entry in chosen([left, right])] == ["b", "b"]


def test_runs_with_no_task_in_common_are_filmed_with_a_warning(caplog):
    runs = [run_of(flown(replace(wall_task(), instruction=name), 0)) for name in "ab"]
    assert [entry.result.instruction for entry in chosen(runs)] == ["a", "b"]
    assert "no task in common" in caplog.text


def test_three_paths_and_episodes_with_no_path_are_refused(tmp_path):
    with pytest.raises(SkyTwinError, match="3 paths were given"):
        export([run_of(flown(wall_task(), 0))] * 3, tmp_path / "x.mp4", Choices())
    outcome = SearchOutcome(False, False, False, 9.0, 4.0, 4)
    pathless = replace(flight([(0, 0, 0)]), task=Task("semantic-goal"), true=None, reported=outcome)
    with pytest.raises(SkyTwinError, match="no scored path"):
        export([run_of(pathless)], tmp_path / "x.mp4", Choices())


@pytest.mark.slow
def test_the_command_films_rollouts_with_no_display(tmp_path, monkeypatch):
    monkeypatch.delenv("DISPLAY", raising=False)
    to = tmp_path / "films" / "worst.mp4"
    done = skytwin("export", *write_run(tmp_path), "--to", to, "--draft", "--camera", "orbit")
    assert done.returncode == 0, done.stderr
    assert "the worst of the 3 episodes" in done.stderr
    assert list(to.parent.iterdir()) == [to]
    assert decoded(to)[0].shape == (540, 960, 3)
