"""Episodes in Rerun, with the analysis that the viser app shows. It needs the `rerun` extra."""

import sys

from skytwin_scene.extras import require

require("rerun", extra="rerun")

RERUN = (sys.executable, "-m", "rerun_cli")
"""Rerun's command, whether or not the environment's scripts are on the PATH."""
