"""A folder with the shape of a PX4 build, whose `bin/px4` starts the stand-in."""

import shlex
import sys
from dataclasses import dataclass
from pathlib import Path

from tests.fakes.px4.journal import Record
from tests.fakes.px4.options import Options
from tests.fakes.px4.running import ROOT


@dataclass(frozen=True)
class Build:
    folder: Path

    @property
    def binary(self):
        return self.folder / "bin" / "px4"

    def records(self):
        """One for each launch so far, oldest first."""
        return [Record(path).refresh() for path in sorted(self.folder.glob("journals/*"))]


def write_build(folder, options=None):
    build = Build(Path(folder).resolve())
    for part in ("bin", "etc/init.d-posix", "journals"):
        (build.folder / part).mkdir(parents=True, exist_ok=True)
    (build.folder / "etc/init.d-posix/rcS").write_text("# A stand-in for tests. Not PX4.\n")
    (build.folder / "options.json").write_text((options or Options()).to_json())
    python = sys.executable, "-m", "tests.fakes.px4", "build", str(build.folder)
    command = shlex.join(["env", f"PYTHONPATH={ROOT}", *python])
    build.binary.write_text(f'#!/bin/sh\n# A stand-in for tests. Not PX4.\nexec {command} "$@"\n')
    build.binary.chmod(0o755)
    return build
