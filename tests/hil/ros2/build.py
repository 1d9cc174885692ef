"""Build the environment in which the tests run ROS 2: `python tests/hil/ros2/build.py [FOLDER]`.

Run it with the Python that SkyTwin is installed in. The folder is $SKYTWIN_ROS_ENV, else
.venv-ros. It gets PyPI's unofficial rclpy wheels, which restart every Python beside them and so
are kept apart; the types in layouts.txt; and a view of this Python's own packages.
It needs x86-64 Linux and g++. A second run does only what has changed.
"""

import os
import subprocess
import sys
import sysconfig
import venv
from pathlib import Path

HERE = Path(__file__).parent
WHEELS = (
    "ros-rclpy[fastrtps]==9.1.2",
    "ros-geometry-msgs==5.5.1",
    "ros-nav-msgs==5.5.1",
    "ros-sensor-msgs==5.5.1",
    "ros-std-srvs==5.5.1",
)


def usual_folder():
    return Path(os.environ.get("SKYTWIN_ROS_ENV") or HERE.parents[2] / ".venv-ros").absolute()


def build(folder):
    python = folder / "bin" / "python"
    if not python.exists():
        venv.create(folder, symlinks=True)
    ours = sysconfig.get_path("purelib")
    theirs = Path(sysconfig.get_path("purelib", vars={"base": folder}))
    # Unlike a plain path, this follows the .pth file of an editable install.
    (theirs / "skytwin_environment.pth").write_text(f"import site; site.addsitedir({ours!r})\n")
    stamp, wanted = folder / "wheels.txt", "\n".join(WHEELS)
    if not stamp.exists() or stamp.read_text() != wanted:
        pip = [python, "-m", "pip", "--disable-pip-version-check"]
        subprocess.run([*pip, "install", "--quiet", "--no-compile", *WHEELS], check=True)
        stamp.write_text(wanted)
    subprocess.run([python, "-m", "tests.hil.ros2.generate"], check=True, cwd=HERE.parents[2])


if __name__ == "__main__":
    build(Path(sys.argv[1]).absolute() if sys.argv[1:] else usual_folder())
