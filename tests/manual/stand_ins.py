"""Small stand-ins for the files and folders that the manual takes its reader to have."""

import shutil
from functools import partial

import skytwin
from skytwin_core.geometry.georeference import Georeference
from skytwin_scene.scene_file import SceneFile, scene_file_content
from skytwin_scene.splats.formats.ply import write_ply
from tests.conftest import ROOT
from tests.eval.suites.suites import evaluate
from tests.manual import pages
from tests.support.files import lerobot, logs, splats, surveys
from tests.support.scenes import captures

YARD = ROOT / "configs" / "scenes" / "yard"
POLICIES = '''
from skytwin import Stop, Velocity


class Policy:
    """For any interface."""

    def act(self, observation):
        return Velocity((0, 0, 1)) if observation.step % 10 < 5 else Stop()

    def infer(self, observation):
        return {"actions": [[0, 0, 0.1, 0]] * 20}


class Agent:
    def forward(self, observation):
        return "stop"
'''
_SUITE = f"""
scene = "{YARD}"
seeds = 2
tasks = [{{ kind = "landing" }}, {{ kind = "semantic-goal", length = "base" }}]
"""
_RUNS = ("run", "last-week", "kinematic-run", "px4-run", "runs/before", "runs/after")


def makers(data):
    """For each name, the first of those that are alike, and what makes it at a given path."""
    bench, dojo = data / "huge-bench", data / "aerialdojo"
    copies = {
        ("rollouts", "before", "after"): bench / "rollouts",
        ("data_3d", "scenes"): bench / "data_3d",
        ("stage_annotations",): bench / "stage_annotations",
        ("outputs", "old-outputs", "new-outputs"): dojo / "outputs",
        ("AerialDojo-200K",): dojo,
        ("U_Yard_0_B_Test",): dojo / "SemanticOGS/ID_TESTS/1_BaseTasks/U_Yard_0_B_Test",
        ("my_copy_of_the_map",): YARD,
        ("configs",): ROOT / "configs",
        ("examples",): ROOT / "examples",
        ("views.json",): ROOT / "configs" / "views.json",
    }
    made = {names: partial(copy, source) for names, source in copies.items()} | {
        ("my.py", "other.py", "my_policy.py", "agent.py"): lambda to: to.write_text(POLICIES),
        ("ci/suite.toml",): lambda to: to.write_text(_SUITE),
        ("suite.toml",): lambda to: to.write_text(
            pages.blocks("docs/guides/debugging.md", "toml")[0]
        ),
        ("huge-bench.toml",): partial(copy, ROOT / "configs/suites/huge-bench.toml"),
        (*_RUNS, "ci/last-good", "outputs/episodes"): _run,
        ("runs/b", "flights"): partial(_orbit, "demo", ["orbit-h-0"]),
        ("runs/first",): partial(_orbit, YARD, ["clock-tower", "windmill"]),
        ("runs/orbit-h-0.mcap",): lambda to: _orbit(
            _site(to.parent / "site"), [to.stem], to.parent
        ),
        ("task_overall",): _datasets,
        ("flight.ulg",): logs.write_ulog,
        ("hover.ulg",): lambda to: shutil.copy(data / "logs/real_offboard_hover_v1.13.ulg", to),
        ("day.tlog",): lambda to: logs.Tlog().fly().fly(after_s=100).write(to),
        ("site", "my_site"): _site,
        ("garden", "scenes/yard"): _bare_scene,
        ("garden.spz",): lambda to: to.write_bytes(splats.spz_bytes(captures.plaza())),
        ("model.laz",): surveys.write_las,
        ("dsm.tif",): surveys.write_geotiffs,
        ("ortho.tif",): lambda to: surveys.write_geotiffs(to.with_name("heights.tif")),
        ("mesh.obj",): lambda to: to.write_text(captures.grid_obj([-40, -40], 80, 2)),
        ("capture.ply",): lambda to: write_ply(to, captures.plaza()),
        ("survey",): lambda to: captures.write_export(to, [captures.plaza()]),
    }
    return {name: (names[0], make) for names, make in made.items() for name in names}


def copy(source, to):
    """Writable, though the conformance data is not."""
    files = [source] if source.is_file() else filter(lambda p: p.is_file(), source.rglob("*"))
    for file in files:
        target = to / file.relative_to(source)
        target.parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(file, target)


def _run(to):
    """The expert passes every gate in the manual."""
    suite = to.with_suffix(".toml")
    suite.write_text(_SUITE)
    assert evaluate(suite, to, "--workers", 1)[0] == 0


def _orbit(scene, names, to):
    blind = {"kind": "native", "cameras": []}
    for name in names:
        result = skytwin.fly(scene, "orbit-h", "expert", out=to, interface=blind)
        shutil.move(result.path, to / f"{name}.mcap")


def _datasets(to):
    flights = [lerobot.Demonstration(lerobot.line(4), index=n) for n in (11, 12)]
    for split in ("test_seen", "test_unseen"):
        lerobot.write_dataset(to / split, flights)


def _site(to):
    """The yard, where the stand-in log was flown."""
    copy(YARD, to)
    place = Georeference("EPSG:32632", (423_975.0, 5_205_650.0, 400.0))
    moved = scene_file_content(to / "scene.toml").model_copy(update={"georeference": place})
    moved.write(to / "scene.toml")
    return to


def _bare_scene(to):
    write_ply(to / "splats.ply", captures.plaza())
    SceneFile(splats="splats.ply").write(to / "scene.toml")
