"""`skytwin serve-renders`. Flags with an underscore are spelt as in HUGE-Bench's render server."""

from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from skytwin.cli.options import inputs, outputs
from skytwin_core.utils.errors import SkyTwinError

if TYPE_CHECKING:
    from skytwin_eval.benchmarks.huge_bench.render_server.render import Locate

_TEMPLATE = "The path of a scene's splat file. Each request fills in `{env_id}` and `{task_id}`."
_ALLOW = (
    "Write pictures only beneath this folder: the rollout script's --out_dir. It may be repeated. "
    "By default the working folder, and `rollout_outputs` beside the folder of scenes."
)
_HOST = "The address to listen on. It must be a loopback address."
_PORT = "The port to listen on. Give 0 for any free one."
_OMEGA = "The camera's rotation about x, in every task but `obstacle`."
_PHI = "The camera's rotation about y, in every task but `obstacle`."
_OBSTACLE_OMEGA = "The camera's rotation about x in the `obstacle` task."
_OBSTACLE_KAPPA = "The camera's rotation about z in the `obstacle` task."
_SCALE = "The size to render at, as a share of the camera's full 5280 × 3956 pixels."
_WHITE = "Draw a white background behind the splats."


def _camera(name: str, help: str, metavar: str | None = "DEG") -> Any:
    return Option(name, help=help, metavar=metavar, rich_help_panel="Camera")


def serve_renders(
    ply_template: Annotated[
        str | None, Option("--ply_template", metavar="PATH", help=_TEMPLATE)
    ] = None,
    scene: inputs.SceneOption = None,
    scenes: inputs.ScenesOption = None,
    allow: Annotated[list[Path] | None, Option(metavar="DIR", help=_ALLOW)] = None,
    force: outputs.ForceOption = False,
    host: Annotated[str, Option(metavar="ADDRESS", help=_HOST)] = "127.0.0.1",
    port: Annotated[int, Option(min=0, max=65535, metavar="N", help=_PORT)] = 5550,
    default_task_id: Annotated[
        str,
        Option("--default_task_id", metavar="ID", help="The task of a request that names none."),
    ] = "obstacle",
    omega: Annotated[float, _camera("--omega", _OMEGA)] = -180.0,
    phi: Annotated[float, _camera("--phi", _PHI)] = 0.0,
    obstacle_omega: Annotated[float, _camera("--obstacle_fixed_omega", _OBSTACLE_OMEGA)] = -90.0,
    obstacle_kappa: Annotated[float, _camera("--obstacle_fixed_kappa", _OBSTACLE_KAPPA)] = 0.0,
    internal_scale: Annotated[float, _camera("--internal_scale", _SCALE, "SHARE")] = 0.065,
    white_bg: Annotated[bool, _camera("--white_bg", _WHITE, None)] = False,
    # These choose how the benchmark's server computes, not what.
    convert_shs: Annotated[bool, Option("--convert_SHs_python", hidden=True)] = False,
    compute_cov3d: Annotated[bool, Option("--compute_cov3D_python", hidden=True)] = False,
) -> None:
    """Serve camera images to HUGE-Bench's rollout script, in place of its own render server.

    It works with or without a GPU.

    Example: `skytwin serve-renders --scenes data_3d --allow rollout_outputs`
    """
    from skytwin_core.utils.progress import printable
    from skytwin_eval.benchmarks.huge_bench.render_server.paths import (
        PictureWriter,
        folder_of,
        usual_folders,
    )
    from skytwin_eval.benchmarks.huge_bench.render_server.render import CameraOptions, StateRenderer
    from skytwin_eval.benchmarks.huge_bench.render_server.server import RenderServer
    from skytwin_viewer.app.auth import is_loopback

    if not is_loopback(host):
        raise SkyTwinError(
            f"--host {host}: the protocol has no login, and its client reads the server's files, "
            "so it is served only on this machine. Give 127.0.0.1."
        )
    options = CameraOptions(internal_scale, omega, phi, obstacle_omega, obstacle_kappa, white_bg)
    renderer = StateRenderer(_locator(ply_template, scene, scenes), options)
    allowed = allow or usual_folders(folder_of(ply_template) if ply_template else scenes)
    writer = PictureWriter(allowed, force)
    with RenderServer(host, port, renderer, writer, default_task_id) as server:
        print(f"Serving renders at {host}:{server.port} (Ctrl-C stops it)")
        folders = " and ".join(map(str, writer.folders))
        print(printable(f"Pictures may be written beneath {folders}"), flush=True)
        with suppress(KeyboardInterrupt):
            server.serve_forever()


def _locator(template: str | None, scene: str | None, scenes: Path | None) -> "Locate":
    from skytwin_eval.benchmarks.huge_bench.render_server.paths import by_name, by_template
    from skytwin_replay.episode.scene_resolver import SceneResolver

    if sum(option is not None for option in (template, scene, scenes)) != 1:
        raise SkyTwinError(
            "Give one of --ply_template, --scenes and --scene, such as: --ply_template "
            "'data_3d/{env_id}/3dgs_ply/point_cloud_utm50.ply'"
        )
    return by_name(SceneResolver(scene, scenes)) if template is None else by_template(template)
