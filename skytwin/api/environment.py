"""The environment that `make_env` returns. Importing this module needs Gymnasium."""

from skytwin.api.messages import FLYING, in_python_terms
from skytwin_hil.flight.gym_env import GymEnvironment


class FlightEnv(GymEnvironment):
    """A flight as a Gymnasium environment, with messages worded for Python."""

    reset = in_python_terms(FLYING)(GymEnvironment.reset)  # type: ignore[arg-type]
    step = in_python_terms(FLYING)(GymEnvironment.step)
