"""The package as users get it, away from the checkout."""

import os
import re
import subprocess
import sys
import urllib.request
import zipfile
from functools import partial

import pytest

from tests.conftest import ROOT
from tests.support.commands import skytwin


def run(*command, **options):
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheel")
    run(sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", folder, cwd=ROOT)
    return next(folder.glob("*.whl"))


@pytest.fixture(scope="module")
def site(wheel, tmp_path_factory):
    """The unpacked wheel, which is what pip puts into site-packages."""
    folder = tmp_path_factory.mktemp("site")
    zipfile.ZipFile(wheel).extractall(folder)
    return folder


@pytest.fixture
def installed(site, tmp_path):
    """Run the wheel's own command in an empty folder."""
    return partial(skytwin, cwd=tmp_path, env=os.environ | {"PYTHONPATH": str(site)})


def files_in(folder):
    paths = (path for path in folder.rglob("[!.]*") if "__pycache__" not in path.parts)
    return {path.relative_to(folder).as_posix() for path in paths if path.is_file()}


def test_the_wheel_holds_every_file_of_the_packages_and_no_generic_name(wheel):
    packed = {name for name in zipfile.ZipFile(wheel).namelist() if ".dist-info" not in name}
    packages = [ROOT / "skytwin", *ROOT.glob("*/skytwin_*")]
    assert len(packages) == 7
    assert {name for name in packed if not name.startswith("skytwin_data/")} == {
        f"{package.name}/{name}" for package in packages for name in files_in(package)
    }


def test_the_wheel_and_a_checkout_copy_out_the_same_files(installed, site, tmp_path):
    assert installed("examples").returncode == 0
    assert skytwin("examples", tmp_path / "from-checkout").returncode == 0
    copied = files_in(tmp_path / "skytwin-examples")
    assert copied == files_in(tmp_path / "from-checkout") == files_in(site / "skytwin_data")
    assert {f"configs/{name}" for name in files_in(ROOT / "configs")} < copied


def test_copying_again_keeps_the_users_files_and_restores_the_missing(installed, tmp_path):
    installed("examples", ".")
    (tmp_path / "configs/rules.toml").write_text("mine")
    (tmp_path / "examples/gym_loop.py").unlink()
    (link := tmp_path / "configs/views.json").unlink()
    link.symlink_to(tmp_path / "elsewhere.json")
    done = installed("examples", ".")
    assert "Copied 1 file " in done.stdout
    assert re.findall(r"Kept your (\S+),", done.stderr) == [
        "configs/rules.toml",
        "configs/views.json",
    ]
    assert (tmp_path / "configs/rules.toml").read_text() == "mine"
    assert not (tmp_path / "elsewhere.json").exists()


def test_a_sample_that_was_not_copied_out_is_explained(installed):
    done = installed("eval", "configs/suites/search.toml", "--out", "run")
    assert done.returncode == 2
    assert "skytwin examples" in " ".join(done.stderr.split())


def test_a_message_names_the_installed_copy_of_a_file(installed, site, tmp_path):
    (tmp_path / "views.json").write_text("1")
    done = installed("scene", "render", "demo", "--views", "views.json", "--out", "pictures")
    assert str(site / "skytwin_data/configs/views.json") in "".join(done.stderr.split())


def test_every_sample_and_page_that_the_source_names_is_in_the_wheel(site):
    text = "".join(path.read_text() for path in [*site.rglob("*.py"), *site.rglob("*.toml")])
    named = set(re.findall(r"\b(?:configs|examples|docs)/[\w/-]+\.(?:toml|json|py|md)\b", text))
    assert "configs/suites/demo.toml" in named
    assert named <= files_in(site / "skytwin_data")


def test_the_version_is_the_wheels(installed, wheel):
    assert installed("--version").stdout == f"skytwin {wheel.name.split('-')[1]}\n"


@pytest.mark.slow
@pytest.mark.parametrize("source", ["wheel", "git"])
def test_the_demo_runs_from_a_fresh_install(wheel, source, tmp_path):
    run(sys.executable, "-m", "venv", tmp_path / "env")
    package = wheel if source == "wheel" else f"git+{ROOT.resolve().as_uri()}"
    run(tmp_path / "env/bin/pip", "install", "-q", package)
    demo = [tmp_path / "env/bin/skytwin", "demo"]
    away = {"cwd": tmp_path, "env": os.environ | {"SKYTWIN_CACHE": str(tmp_path / "cache")}}
    run(tmp_path / "env/bin/skytwin", "eval", "demo", "--out", "run", "--check", **away)
    assert "collision" in run(*demo, "--no-view", **away)
    command = [*demo, "--no-browser", "--port", "0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, **away) as process:
        try:
            url = process.stdout.readline().split()[4]
            page = urllib.request.build_opener(urllib.request.ProxyHandler({})).open(url).read()
        finally:
            process.kill()
    assert b'id="timeline"' in page
