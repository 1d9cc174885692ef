"""Episodes in Rerun, with the analysis that the viser app shows. It needs the `rerun` extra."""

from skytwin_core.utils.optional_deps import require

require("rerun", extra="rerun")
