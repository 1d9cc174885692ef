"""Loading rclpy and message types, or saying in one line why they do not load."""

import importlib
import importlib.util
import os
import re
import sys
from pathlib import Path
from typing import Any

from skytwin_core.files.bundled import bundled
from skytwin_core.utils.errors import SkyTwinError

_GUIDE = f"See {bundled('docs/install.md')}."


def load_rclpy() -> Any:
    try:
        for part in ("callback_groups", "context", "duration", "executors", "node", "qos", "task"):
            importlib.import_module(f"rclpy.{part}")
    except ImportError as error:
        raise SkyTwinError(_why_no_rclpy(error)) from error
    return sys.modules["rclpy"]


def ros_type(name: str) -> Any:
    """Return the class of a message or service, named as in `nav_msgs/msg/Odometry`."""
    package, kind, short_name = name.split("/")
    try:
        return getattr(importlib.import_module(f"{package}.{kind}"), short_name)
    except (ImportError, AttributeError) as error:
        load_rclpy()
        debian = f"ros-{_distribution()}-{package.replace('_', '-')}"
        raise SkyTwinError(
            f"This needs the ROS 2 type {name}, which does not load ({_first_line(error)}). "
            f"Install {debian}, or source the workspace that has {package}."
        ) from error


def _why_no_rclpy(error: ImportError) -> str:
    ours = "{}.{}".format(*sys.version_info)
    theirs = _pythons_of_rclpy()
    if theirs and ours not in theirs:
        return (
            f"The rclpy that is sourced was built for Python {theirs[0]}, and SkyTwin runs on "
            f"{ours}. The two must be the same. {_GUIDE}"
        )
    if error.name == "yaml":  # The distribution's own is not in a virtual environment.
        return "rclpy needs PyYAML. In SkyTwin's environment, run: pip install pyyaml"
    return (
        f"This needs rclpy, which does not import ({_first_line(error)}). In this shell, run: "
        f"source /opt/ros/{_distribution()}/setup.bash. {_GUIDE}"
    )


def _pythons_of_rclpy() -> list[str]:
    """Return the Python versions for which the rclpy on the path was compiled."""
    spec = importlib.util.find_spec("rclpy")
    folders = (spec and spec.submodule_search_locations) or []
    names = " ".join(file.name for folder in folders for file in Path(folder).glob("_rclpy*"))
    return [f"3.{minor}" for minor in re.findall(r"\.cpython-3(\d+)", names)]


def _distribution() -> str:
    installed = sorted(setup.parent.name for setup in Path("/opt/ros").glob("*/setup.bash"))
    return os.environ.get("ROS_DISTRO") or (installed[-1] if installed else "DISTRO")


def _first_line(error: Exception) -> str:
    return str(error).partition("\n")[0]
