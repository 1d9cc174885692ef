import json
import os
import re
import socket
import subprocess
import sys
import threading
from contextlib import contextmanager

import numpy as np
import PIL.Image
import pytest

from skytwin.cli.main import app
from skytwin_core.utils.errors import SkyTwinError
from skytwin_eval.benchmarks.huge_bench.render_server import server as protocol
from skytwin_eval.benchmarks.huge_bench.render_server.paths import (
    PictureWriter,
    by_name,
    by_template,
)
from skytwin_eval.benchmarks.huge_bench.render_server.render import CameraOptions, StateRenderer
from skytwin_replay.episode.config import ComponentConfig
from skytwin_replay.episode.scene_resolver import SceneResolver
from skytwin_scene.load import open_scene
from skytwin_scene.splats.formats.ply import write_ply
from tests.support.scenes import yard
from tests.support.scenes.splat_samples import plain_render, random_splats

SPLATS = random_splats(300, sigmas_m=(0.1, 1.0), sh_degree=1)
SMALL = CameraOptions(scale=0.01)


@pytest.fixture
def template(tmp_path):
    folder = tmp_path / "data_3d" / "1_office" / "3dgs_ply"
    folder.mkdir(parents=True)
    write_ply(folder / "point_cloud_utm50.ply", SPLATS)
    return str(tmp_path / "data_3d" / "{env_id}" / "3dgs_ply" / "point_cloud_utm50.ply")


@pytest.fixture
def out(tmp_path):
    (tmp_path / "out").mkdir()
    return tmp_path / "out"


@pytest.fixture
def port(template, out):
    renderer = StateRenderer(by_template(template), SMALL)
    with protocol.RenderServer(
        "127.0.0.1", 0, renderer, PictureWriter([out]), "obstacle"
    ) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server.port
        server.shutdown()


@contextmanager
def client(port):
    """Yield a function that sends a line, or a request, and gives the reply."""
    with socket.create_connection(("127.0.0.1", port), 120) as link, link.makefile("rwb") as file:

        def ask(request):
            file.write(request if isinstance(request, bytes) else json.dumps(request).encode())
            file.write(b"\n")
            file.flush()
            return json.loads(file.readline() or "null")

        yield ask


def render(path, **changes):
    usual = {"cmd": "render", "t": 0, "state": [1, 2, 20, 0.5], "env_id": "1_office", "task_id": 0}
    return usual | {"out_path": str(path)} | changes


@pytest.mark.parametrize(
    ("task_id", "position_m", "point_m", "pixel"),
    [
        ("hl", (10, 20, 30), (20, 40, -70), (171.868, 75.170)),
        (" Task_Obstacle", (10, 20, -60), (20, 40, -58), (161.321, 106.441)),
    ],
)
def test_a_point_lands_where_the_benchmark_puts_it(task_id, position_m, point_m, pixel):
    camera = CameraOptions().camera((*position_m, np.radians(30)), task_id)
    x, y, z = (point_m - camera.position_m) @ camera.rotation_scene_camera
    lens = camera.intrinsics
    assert (lens.width, lens.height) == (343, 257)
    assert (lens.fx * x / z + lens.cx, lens.fy * y / z + lens.cy) == pytest.approx(pixel, abs=1e-3)


@pytest.mark.parametrize(
    ("kind", "task_id", "start_m"),
    [("orbit-h", "hl", (1, 2, 20)), ("traversal", "obstacle", (-9, -15, 1))],
)
def test_a_policy_sees_the_same_as_through_the_interface(
    template, tmp_path, kind, task_id, start_m
):
    task = yard.route_task([start_m, np.add(start_m, 1)], 1.0, kind)
    interface = ComponentConfig("huge-bench", {"obstacle_angle_mode": "phi"})
    scene = open_scene(tmp_path / "data_3d" / "1_office")
    seen = yard.flight_of(scene, task, interface).preview()
    renderer = StateRenderer(by_name(SceneResolver(None, tmp_path / "data_3d")), CameraOptions())
    served = renderer.picture("1_office", task_id, tuple(seen["observation/state"].tolist()))
    squashed = np.array(PIL.Image.fromarray(served).resize((256, 256), PIL.Image.BILINEAR), int)
    assert squashed.std() > 20
    assert np.abs(squashed - seen["observation/image"]).max() <= 1


@pytest.mark.parametrize("white", [False, True])
def test_splats_are_spheres_on_black_or_on_white(template, white):
    options, state = CameraOptions(scale=0.01, white_background=white), (1, 2, 20, 0.5)
    served = StateRenderer(by_template(template), options).picture("1_office", "0", state)
    assert np.abs(served - plain_render(SPLATS, options.camera(state, "0"), float(white))).max() < 3


def test_a_request_with_no_task_is_an_obstacle_one(port, out):
    with client(port) as ask:
        for task_id in ("obstacle", "hl", None):
            request = render(out / "new" / f"{task_id}.png", state=[0, -15, 1, 0], task_id=task_id)
            reply = ask({key: value for key, value in request.items() if value is not None})
            assert reply == {"ok": True, "out_path": request["out_path"]}
    pictures = {path.stem: path.read_bytes() for path in (out / "new").iterdir()}
    assert pictures["None"] == pictures["obstacle"] != pictures["hl"]


def test_each_bad_request_gets_one_refusal_and_the_next_is_served(port, out):
    good = render(out / "a.png")
    with client(port) as ask:
        for request, complaint in [
            (b"{", "not a JSON object"),
            (b"", "not a JSON object"),
            (b"\xff\xfe\x00", "not a JSON object"),
            (b"[" * 60_000, "not a JSON object"),
            ([good], "not a JSON object"),
            (b" " * 300_000 + json.dumps(good).encode(), "longer than 64 KiB"),
            ({"cmd": "fly"}, "unknown_cmd: fly"),
            ({"cmd": "render"}, "`state` is missing"),
            (good | {"state": [0, 0, 0]}, "`state"),
            (good | {"state": [0, 0, float("nan"), 0]}, "`state"),
            (good | {"out_path": "a\0.png"}, "`out_path`"),
            (good | {"out_path": str(out / ("a" * 300 + ".png"))}, "too long"),
            (good | {"env_id": "4_lake"}, "ply not found"),
            (good | {"env_id": "../data_3d/1_office"}, "plain name"),
        ]:
            reply = ask(request)
            assert reply["ok"] is False
            assert complaint in reply["err"]
        assert not any(out.iterdir())
        assert ask(good)["ok"]


def test_nothing_is_written_outside_the_folder_or_over_another_kind_of_file(port, out, tmp_path):
    outside = tmp_path / "out-side"
    outside.mkdir()
    (out / "door").symlink_to(outside)
    (out / "link.png").symlink_to(outside / "new.png")
    PIL.Image.new("RGB", (4, 4)).save(out / "photo.png")
    photo = (out / "photo.png").read_bytes()
    os.mkfifo(out / "pipe.png")
    with client(port) as ask:
        for name in ("../out-side/a", "door/deep/a", "door/../a", "link", "photo", "pipe"):
            assert ask(render(f"{out}/{name}.png"))["ok"] is False
        assert ask(render(out / "notes.txt"))["ok"] is False
        assert all(ask(render(out / "again.png"))["ok"] for _ in range(2))
        PIL.Image.open(out / "again.png").rotate(180).save(out / "retouched.png")
        assert "--force" in ask(render(out / "retouched.png"))["err"]
    assert not any(outside.iterdir())
    assert not (tmp_path / "a.png").exists()
    assert (out / "photo.png").read_bytes() == photo


def test_clients_may_come_and_go_and_wait_side_by_side(port, out):
    with client(port) as idle:
        with socket.create_connection(("127.0.0.1", port)) as vanishing:
            vanishing.sendall(json.dumps(render(out / "a.png")).encode() + b'\n{"cmd": "ren')
        with client(port) as ask:
            assert ask(render(out / "b.png"))["ok"]
        assert idle(render(out / "c.png"))["ok"]


def test_a_web_page_s_post_is_hung_up_on(port, out):
    with client(port) as ask:
        assert ask(b"POST / HTTP/1.1\r\n\r\n" + json.dumps(render(out / "a.png")).encode()) is None
    assert not any(out.iterdir())


@pytest.mark.parametrize(
    ("flags", "complaint"),
    [
        (["--host", "not-loopback.invalid"], "only on this machine"),
        (["--internal_scale", "2"], "at most 1"),
        (["--omega", "nan"], "must be numbers"),
        (["--scene", "demo"], "Give one of"),
        (["--ply_template", "{env_id.upper}"], "may vary"),
        (["--ply_template", "nowhere/{env_id}.ply"], "no such folder"),
    ],
)
def test_a_wrong_flag_is_refused_before_listening(template, flags, complaint):
    with pytest.raises(SkyTwinError, match=complaint):
        app(
            ["serve-renders", "--port", "0", "--ply_template", template, *flags],
            standalone_mode=False,
        )


def test_a_port_in_use_is_said(template, port):
    with pytest.raises(SkyTwinError, match="another --port"):
        app(
            ["serve-renders", "--ply_template", template, "--port", str(port)],
            standalone_mode=False,
        )


@pytest.mark.slow
def test_the_command_serves_the_rollout_script_s_usual_folders_until_quit(template, out, tmp_path):
    command = [sys.executable, "-m", "skytwin", "serve-renders", "--ply_template", template]
    with subprocess.Popen([*command, "--port", "0"], stdout=subprocess.PIPE, cwd=out) as process:
        try:
            with client(int(re.search(rb":(\d+) ", process.stdout.readline())[1])) as ask:
                assert ask(render("./outputs/task_0/_tmp_pred.png"))["ok"]
                assert ask(render(tmp_path / "rollout_outputs" / "_tmp_gt.png"))["ok"]
                assert not ask(render(tmp_path / "data_3d" / "a.png"))["ok"]
                assert ask({"cmd": "quit"}) == {"ok": True}
            assert process.wait(120) == 0
        finally:
            process.kill()
    with PIL.Image.open(out / "outputs" / "task_0" / "_tmp_pred.png") as picture:
        assert picture.size == (343, 257)
