"""An output replaces only an earlier output of its own kind, unless forced."""

import json
import shutil
from dataclasses import replace
from pathlib import Path

import av
import PIL.Image
import pytest
import rerun as rr

import skytwin
from skytwin.cli.main import app
from skytwin.cli.options import inputs
from skytwin.export import csv, video
from skytwin_core.utils.errors import SkyTwinError
from skytwin_viewer.video.encoder import write_video
from tests.support.exporting import no_analytics  # noqa: F401

STORED = Path(__file__).parents[1] / "stored"
VIEWS = Path(__file__).parents[2] / "configs/views.json"
WRITERS = {
    "out.mcap": "export v1/landing.mcap --to",
    "out.csv": "export v1/landing.mcap --to",
    "out.html": "export v1/landing.mcap --to",
    "out.rrd": "export v1/landing.mcap --to",
    "out.mp4": "export v1/landing.mcap --to",
    "score.json": "score v1/landing.mcap --json",
    "compare.json": "compare v1/landing.mcap v1/landing.mcap --json",
    "info.json": "scene info v1 --json",
    "check.json": "scene check v1 --json",
    "score.xml": "score v1/landing.mcap --junit",
    "fly.xml": "fly --scene v1 --task v1/landing.mcap --frames none --out flights --junit",
}


def run(command):
    return app(command.split(), standalone_mode=False)


def everything():
    return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    shutil.copytree(STORED, tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)

    def one_frame(runs, file, choices):
        write_video(file, [PIL.Image.new("RGB", (16, 16))], (16, 16), 1, 30)

    monkeypatch.setattr(video, "EXPORTER", replace(video.EXPORTER, write=one_frame))


def write_users_own(path):
    """Write the file that is most easily taken for an output of that name."""
    match path.suffix:
        case ".mcap":
            shutil.copy("v1/search.mcap", path)
        case ".json":
            shutil.copy("run-v1/run/run.json", path)
        case ".csv":
            path.write_text("t_s,x_m,y_m,z_m,yaw_rad,pitch_rad,roll_rad\n0,0,0,5,0,0,0\n")
        case ".html":
            path.write_text("<!doctype html><title>Notes</title><p>On the SkyTwin report</p>")
        case ".xml":
            path.write_text('<?xml version="1.0"?><testsuites name="pytest tests"/>')
        case ".rrd":
            with rr.RecordingStream("lidar") as stream:
                sink = rr.binary_stream(stream)
                stream.log("points", rr.Points3D([[0, 0, 0]]))
                path.write_bytes(sink.read())
        case ".mp4":
            with av.open(str(path), "w") as container:
                stream = container.add_stream("libx264", 1, width=16, height=16)
                frame = av.VideoFrame.from_image(PIL.Image.new("RGB", (16, 16)))
                container.mux([*stream.encode(frame), *stream.encode()])


@pytest.mark.parametrize("name", WRITERS)
def test_a_users_file_is_kept_unless_forced_and_an_earlier_output_is_replaced(name, monkeypatch):
    path, command = Path(name), f"{WRITERS[name]} {name}"
    write_users_own(path)
    before = everything()
    with monkeypatch.context() as patch:
        patch.setattr(inputs, "open_runs", lambda *_, **__: pytest.fail("the work began"))
        with pytest.raises(SkyTwinError, match="add --force"):
            run(command)
    assert everything() == before
    run(f"{command} --force")
    assert path.read_bytes() != before[path]
    earlier = path.stat().st_ino
    run(command)
    assert path.stat().st_ino != earlier


def test_a_flight_just_recorded_is_no_earlier_export():
    flown = skytwin.fly("v1", "v1/landing.mcap", "expert", out="flights")
    with pytest.raises(SkyTwinError, match="not an exported episode"):
        run(f"export --to {flown.path} v1/search.mcap")


def test_an_output_of_another_kind_is_kept():
    run("score v1/landing.mcap --json a.csv --junit b.html")
    for command in ("export --to a.csv", "export --to b.html", "score --junit a.csv"):
        with pytest.raises(SkyTwinError, match="add --force"):
            run(f"{command} v1/landing.mcap")


def test_an_export_with_a_column_of_the_users_is_kept():
    run("export v1/landing.mcap --to a.csv")
    header, *rows = Path("a.csv").read_text().splitlines()
    Path("a.csv").write_text("\n".join([f"{header},remark", *rows]))
    with pytest.raises(SkyTwinError, match="add --force"):
        run("export v1/landing.mcap --to a.csv")


@pytest.mark.parametrize(
    "command",
    [
        "export v1/landing.mcap --to v1/landing.mcap",
        "score run-v1/run --json run-v1/run/run.json",
        "score run-v1/run --json run-v1/run/rules.toml",
        "score v1/landing.mcap --scene v1 --json v1/yard.obj",
        "score v1/landing.mcap --junit v1/landing.mcap",
        "scene info v1 --json v1/scene.toml",
    ],
)
def test_force_never_replaces_an_input(command):
    before = everything()
    with pytest.raises(SkyTwinError, match="one of the inputs"):
        run(f"{command} --force")
    assert everything() == before


def test_a_suite_is_not_flown_for_a_report_that_would_take_one_of_its_names():
    with pytest.raises(SkyTwinError, match="the run needs this name"):
        run("eval run-v1/suite.toml --out new --junit new/rules.toml --force")
    assert not list(Path().glob("new/**/*.mcap"))


def test_a_file_that_appears_during_the_work_is_kept(monkeypatch):
    def write_csv(runs, partial, choices):
        partial.write_text("ours")
        Path("a.csv").write_text("theirs")

    monkeypatch.setattr(csv, "EXPORTER", replace(csv.EXPORTER, write=write_csv))
    with pytest.raises(SkyTwinError, match="add --force"):
        run("export v1/landing.mcap --to a.csv")
    assert Path("a.csv").read_text() == "theirs"


def test_a_place_that_cannot_be_written_is_refused_before_the_inputs_are_read():
    for path, complaint in (("v1", "is a folder"), ("v1/yard.obj/a.json", "not a folder")):
        with pytest.raises(SkyTwinError, match=complaint):
            run(f"score missing --json {path}")


def test_no_picture_is_drawn_while_one_would_replace_a_photograph():
    last = Path(f"{json.loads(VIEWS.read_text())[-1]['name']}.png")
    PIL.Image.new("RGB", (8, 8), "red").save(last)
    shutil.copy(VIEWS, "views.json")
    before, command = everything(), "scene render v1 --views views.json --out ."
    with pytest.raises(SkyTwinError, match="add --force"):
        run(command)
    assert everything() == before
    run(f"{command} --force")
    run(command)
    assert last.read_bytes() != before[last]
