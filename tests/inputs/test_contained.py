"""An episode's own words choose neither where a command writes nor what it loads."""

from dataclasses import replace

import pytest
from typer.testing import CliRunner

from skytwin.cli.main import app
from tests.support.samples import landing_task, record_steps, start_recording, write_yard

ESCAPE = "../../../../../../escaped"


@pytest.mark.parametrize(
    "command",
    [
        "score EPISODE --json OUT/scores.json --junit OUT/junit.xml",
        "export EPISODE --to OUT/flight.csv",
        "export EPISODE --to OUT/flight.mcap",
        "export EPISODE --to OUT/rollouts --layout huge-bench",
        "fly --task EPISODE --frames none --out OUT",
    ],
)
def test_only_the_output_folder_is_written_and_no_policy_is_loaded(tmp_path, command):
    policy, episode = tmp_path / "policy.py", tmp_path / "flight.mcap"
    policy.write_text(f"open({str(tmp_path / 'ran')!r}, 'w')")
    task = replace(landing_task(ESCAPE), split=ESCAPE, key=ESCAPE)
    settings = {"policy": {"kind": "python", "settings": {"object": f"{policy}:act"}}}
    recorder = start_recording(episode, task, scene=ESCAPE, settings=settings | {"env_id": ESCAPE})
    record_steps(recorder, range(45))
    recorder.end(9.0, "budget")
    recorder.close()
    scene, out = write_yard(tmp_path / "yard"), tmp_path.joinpath(*"deeper", "out")
    out.mkdir(parents=True)
    before = set(tmp_path.rglob("*"))

    words = (w.replace("EPISODE", str(episode)).replace("OUT", str(out)) for w in command.split())
    done = CliRunner().invoke(app, [*words, "--scene", str(scene)], catch_exceptions=False)
    written = set(tmp_path.rglob("*")) - before
    assert done.exit_code == 0, done.output
    assert written
    assert all(path.is_relative_to(out) for path in written)
