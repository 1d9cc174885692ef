"""The manual is true: its commands parse and run, its links lead somewhere, and its TOML loads."""

import re
import shlex
from dataclasses import replace
from pathlib import Path
from urllib.parse import unquote

import pytest
import tomli

from docs import commands as commands_page
from skytwin_core.files.bundled import BUNDLED
from skytwin_eval.suites.suite_file import read_suite_file
from skytwin_eval.suites.variants import variants_of
from skytwin_hil.flight.options import interface_config, vehicle_config
from skytwin_hil.policies import policy_config
from skytwin_hil.policies.registry import POLICIES
from skytwin_hil.vehicles import VEHICLES
from skytwin_replay.readers.missions.task_file import read_task_file
from skytwin_scene.procedural.build import build_town
from skytwin_scene.procedural.load import demo_scene_file
from skytwin_scene.scene_file import scene_file_content
from tests.conftest import ROOT
from tests.fakes.policy_servers import chunk_message, openpi_server
from tests.fakes.px4.build import write_build
from tests.manual import pages, stand_ins
from tests.manual.reader import Reader, Stock
from tests.support.filming import TINY

NOT_RUN = {
    "It needs an aircraft": r"--vehicle (hitl|mavlink|mavros|\S*dji)",
    "It needs a PX4 build": r"--px4 |--vehicle \S*px4|^export SKYTWIN_PX4|runs/(px4|windy)",
    "It needs a simulated autopilot, as in tests/hil/sim": r"^skytwin sim ",
    "It needs an ArduCopter build": r"--vehicle \S*ardupilot|^export SKYTWIN_ARDUPILOT",
    "It needs ROS 2": r"^ros2 |--policy ros2|^source /opt/ros|ros2_node\.py|tests/hil/ros2",
    "It listens to an autopilot": r"doctor --connect",
    "It needs a cluster": r"--ray ",
    "It needs a GPU": r"benchmarks\.gpu_frames",
    "It needs a screen": r"^rerun ",
    "It installs, as tests/test_install.py does": r"pip install|-m venv",
    "It needs the example plugin, as in tests/plugins": r"hop\.tracklog|--vehicle lagging",
    "It trains, or needs what that makes": r"learner/train\.py|fixed\.toml|runs/(fixed|retrained)$",
    "It runs tests": r"\bpytest\b",
    "It sets up or runs a benchmark's own code": (
        r"^git clone|^cd openpi|\buv (sync|run)|^cp \.\./HUGE-Bench|^STAGES=|run_policy\.sh"
    ),
    "It is the shell's own": r"^true$|^source \.venv",
}
"""By reason. Every other command in the manual is run."""


def is_run(step):
    is_command = not (step.is_python or step.saved_as)
    return not (is_command and any(re.search(each, step.text) for each in NOT_RUN.values()))


def command_and_rest(words):
    for name, command in pages.commands().items():
        if tuple(words[: len(name)]) == name:
            return command, words[len(name) :]
    return pytest.fail(f"There is no `skytwin {shlex.join(words)}`.")


@pytest.mark.parametrize("page", pages.steps())
def test_every_command_parses_or_has_a_reason_not_to_be_run(page):
    for step in pages.steps()[page]:
        if step.is_python:
            compile(step.text, page, "exec")
        elif step.saved_as:
            assert step.saved_as.endswith(".csv") or tomli.loads(step.text)
        elif step.arguments is None:
            assert not is_run(step), f"Give `{step.text}` its reason in NOT_RUN."
        else:
            command, rest = command_and_rest(step.arguments)
            command.make_context(step.text, rest)


def test_a_command_in_a_sentence_has_the_flags_that_it_is_given():
    for page in pages.MARKDOWN:
        for words in map(str.split, pages.mentions(page)):
            command, rest = command_and_rest(words[1:])
            flags = {"--debug", "--help", *(flag for p in command.params for flag in p.opts)}
            assert {word for word in rest if word.startswith("--")} <= flags, (page, words)


@pytest.mark.parametrize("name", pages.commands(), ids=" ".join)
def test_every_commands_help_has_an_example_of_itself(name):
    examples = pages.steps().get(f"{' '.join(name)} --help", [])
    assert name in [tuple(step.arguments[: len(name)]) for step in examples]


def test_the_page_of_commands_is_current():
    is_current = commands_page.PAGE.read_text("utf-8") == commands_page.page()
    assert is_current, "A help text has changed. Run `python -m docs.commands`."


def test_the_readme_links_to_every_page():
    linked = {link.partition("#")[0] for link in pages.links("README.md")}
    assert {page for page in pages.MARKDOWN if page.startswith("docs/")} <= linked


@pytest.mark.parametrize("page", pages.MARKDOWN)
def test_every_link_leads_somewhere(page):
    def is_there(link):
        file, _, anchor = unquote(link).partition("#")
        target = (ROOT / page).parent / file if file else ROOT / page
        return target.exists() and (not anchor or anchor in pages.anchors(target.resolve()))

    assert [link for link in pages.links(page) if not is_there(link)] == []


def test_the_users_pages_link_only_to_what_is_installed_with_them():
    for page in set(pages.MARKDOWN) - {"README.md", "CONTRIBUTING.md", "docs/architecture.md"}:
        for link in pages.links(page):
            target = ((ROOT / page).parent / link).resolve()
            assert target.relative_to(ROOT).parts[0] in BUNDLED, (page, link)


@pytest.mark.parametrize("page", [page for page in pages.MARKDOWN if pages.blocks(page, "toml")])
def test_every_block_of_toml_loads(page, tmp_path):
    for name in ("my.py", "wary.py"):
        (tmp_path / name).write_text(stand_ins.POLICIES)
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    path = tmp_path / "block.toml"
    for text in pages.blocks(page, "toml"):
        table = tomli.loads(text)
        if table.keys() == {"project"}:  # Of a plugin, which tests/plugins installs.
            continue
        if table.keys() == {"camera"}:  # A part of a vehicle's file.
            text = (ROOT / "configs/vehicles/mavros.toml").read_text("utf-8") + text
        path.write_text(text, "utf-8")
        kind = tomli.loads(text).get("kind")
        if "tasks" in table:
            programs = {"px4": str(write_build(tmp_path / "px4").folder)} if '"px4"' in text else {}
            assert variants_of(read_suite_file(path), path, programs)
        elif "instruction" in table:
            assert read_task_file(path)
        elif kind is None:
            assert scene_file_content(path)
        else:
            load = policy_config if kind in POLICIES else interface_config
            assert (vehicle_config if kind in VEHICLES else load)(str(path)).kind == kind


def to_run():
    """By page. What an earlier page has run is left out, unless a later step may need its files."""
    seen, chosen = set(), {}
    for page, steps in pages.steps().items():
        steps = list(filter(is_run, steps))
        while steps and steps[-1] in seen:
            steps.pop()
        chosen[page] = [s for s in steps if not (s in seen and s.text.startswith("skytwin view"))]
        seen.update(steps)
    return [pytest.param(steps, id=page) for page, steps in chosen.items() if steps]


@pytest.fixture(scope="module")
def stock(data, tmp_path_factory):
    """To save time, the town keeps few of its splats, and films are small and jerky."""
    town = build_town()
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("SKYTWIN_CACHE", str(tmp_path_factory.mktemp("cache")))
        thinned = replace(town, splats=town.splats[::50])
        patch.setattr("skytwin_scene.procedural.build.build_town", lambda: thinned)
        demo_scene_file()
        for quality in ("DRAFT", "FULL"):
            patch.setattr(f"skytwin.export.video.{quality}", replace(TINY, fps=2))
        patch.delenv("SKYTWIN_PX4", raising=False)
        patch.setenv("CI", "true")  # Rerun then sends no analytics.
        yield Stock(data, tmp_path_factory.mktemp("stock"))


@pytest.mark.slow
@pytest.mark.parametrize("steps", to_run())
def test_a_reader_can_follow_each_page_from_top_to_bottom(steps, stock, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with openpi_server(lambda number: chunk_message([[0, 0, 0.1, 0]] * 20)) as server:
        reader = Reader(stock, server.url)
        for step in steps:
            if step.saved_as:
                Path(step.saved_as).write_text(step.text, "utf-8")
            elif step.is_python:
                reader.run_python(step.text)
            else:
                status, output = reader.run_command(step.arguments)
                assert status == 0, f"{step.text}\n{output}"
