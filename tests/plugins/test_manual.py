"""The code on the page about extending, installed as one plugin."""

import tomli
from typer.testing import CliRunner

import skytwin
from skytwin.cli.main import app
from tests.manual import pages
from tests.support.scenes.yard import write_yard

PAGE = "docs/reference/extending.md"


def test_its_task_is_flown_its_rule_finds_and_its_exporter_writes(install_plugin, tmp_path):
    (project,) = pages.blocks(PAGE, "toml")
    groups = {
        group.removeprefix("skytwin."): {name: to.partition(":")[2] for name, to in kinds.items()}
        for group, kinds in tomli.loads(project)["project"]["entry-points"].items()
    }
    install_plugin("\n".join(pages.blocks(PAGE, "python")), "my_plugin", **groups)

    result = skytwin.fly(write_yard(tmp_path / "yard"), "climb", "expert", out=tmp_path / "run")
    # The hut's landmark is 4 m up, and the route begins 10 m above it.
    assert [each.text for each in result.diagnosis.findings] == ["It flew as low as z = 14 m."]
    words = ["export", str(tmp_path / "run"), "--to", str(tmp_path / "verdicts.txt")]
    assert CliRunner().invoke(app, words, catch_exceptions=False).exit_code == 0
    assert (tmp_path / "verdicts.txt").read_text() == "climb-0: True\n"
