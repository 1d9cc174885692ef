"""Why an episode failed. docs/diagnosis.md says how each cause is decided."""

from skytwin_replay.diagnosis.caveats import official_caveats
from skytwin_replay.diagnosis.unstarted import diagnose_unstarted
from skytwin_replay.diagnosis.verdicts import diagnose

__all__ = ["diagnose", "diagnose_unstarted", "official_caveats"]
