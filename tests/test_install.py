"""The package as users get it, away from the checkout."""

import os
import subprocess
import sys
import urllib.request
import zipfile

import pytest

from tests.conftest import ROOT


def run(*command, **options):
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheel")
    run(sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", folder, cwd=ROOT)
    return next(folder.glob("*.whl"))


def test_the_wheel_holds_every_file_of_the_five_packages_and_no_generic_name(wheel):
    packed = {name for name in zipfile.ZipFile(wheel).namelist() if ".dist-info" not in name}
    packages = [ROOT / "skytwin", *ROOT.glob("*/skytwin_*")]
    assert len(packages) == 5
    assert packed == {
        path.relative_to(package.parent).as_posix()
        for package in packages
        for path in package.rglob("[!.]*")
        if path.is_file() and "__pycache__" not in path.parts
    }


@pytest.mark.slow
@pytest.mark.parametrize("source", ["wheel", "git"])
def test_the_demo_runs_from_a_fresh_install(wheel, source, tmp_path):
    run(sys.executable, "-m", "venv", tmp_path / "env")
    package = wheel if source == "wheel" else f"git+{ROOT.resolve().as_uri()}"
    run(tmp_path / "env/bin/pip", "install", "-q", package)
    demo = [tmp_path / "env/bin/skytwin", "demo"]
    away = {"cwd": tmp_path, "env": os.environ | {"SKYTWIN_CACHE": str(tmp_path / "cache")}}
    assert "collision" in run(*demo, "--no-view", **away)
    command = [*demo, "--no-browser", "--port", "0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, **away) as process:
        try:
            url = process.stdout.readline().split()[4]
            page = urllib.request.build_opener(urllib.request.ProxyHandler({})).open(url).read()
        finally:
            process.kill()
    assert b'id="timeline"' in page
