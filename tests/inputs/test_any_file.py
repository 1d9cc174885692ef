"""Every kind of input, saved as people save it, and spoilt as accidents spoil it."""

import os
import random
import resource
import subprocess
import sys

import pytest

from skytwin_core.utils.errors import SkyTwinError
from tests.inputs.kinds import KINDS, ROOT, TEXT, sample_of

ROUNDS = int(os.environ.get("SKYTWIN_FUZZ_ROUNDS", 4))
SAVED = {
    "by Notepad": lambda text: text.replace("\n", "\r\n").encode("utf-8-sig"),
    "by PowerShell": lambda text: text.replace("\n", "\r\n").encode("utf-16"),
    "on an old Mac": lambda text: text.replace("\n", "\r").encode(),
    "with blank rows": lambda text: text.replace("\n", " \n\n").encode(),
    "with no last newline": lambda text: text.rstrip().encode(),
}


def rewrite(file, content, number):
    """With a time of its own, so that no cache takes it for the last version."""
    file.write_bytes(content)
    os.utime(file, (number, number))


@pytest.mark.parametrize("name", TEXT)
def test_text_reads_the_same_however_and_wherever_it_is_saved(tmp_path, name):
    kind, folder = TEXT[name], tmp_path / "Müller's 飞行 [2] #1 100%"
    file = sample_of(kind, folder)
    text, clean = file.read_text("utf-8"), kind.read(folder, file)
    assert clean
    for number, (way, save) in enumerate(SAVED.items()):
        rewrite(file, save(text), number)
        assert kind.read(folder, file) == clean, way


def test_an_outline_is_found_whatever_the_case_of_its_suffix(tmp_path):
    file = sample_of(TEXT["outline"], tmp_path / "scene")
    _, outlines, *_ = TEXT["outline"].read(
        tmp_path / "scene", file.rename(file.with_suffix(".TXT"))
    )
    assert [outline.name for outline in outlines] == ["lane_1"]


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", KINDS)
def test_a_spoilt_file_is_read_or_gets_one_short_message(tmp_path, name):
    kind, folder = KINDS[name], tmp_path / "sample"
    file = sample_of(kind, folder)
    whole, complaints = file.read_bytes(), []
    assert kind.read(folder, file)
    for seed in range(ROUNDS):
        rewrite(file, kind.spoil(whole, random.Random(f"{name} {seed}")), seed)
        try:
            kind.read(folder, file)
        except SkyTwinError as error:
            complaints.append(str(error))
        except Exception as error:
            pytest.fail(f"seed {seed} raised {error!r:.200}")
    assert all(str(folder) in text for text in complaints)
    assert all(len(text) < 2000 for text in complaints)


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces the cap")
def test_many_more_spoilt_files_and_the_largest_fit_in_three_gigabytes():
    quick = f"{__file__}::{test_a_spoilt_file_is_read_or_gets_one_short_message.__name__}"
    done = subprocess.run(
        [sys.executable, "-m", "pytest", "-q", quick, "tests/inputs/test_too_large.py"],
        cwd=ROOT,
        env=os.environ | {"SKYTWIN_FUZZ_ROUNDS": "100"},
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_DATA, (3 * 2**30,) * 2),
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stdout[-3000:]
