"""The parts of `skytwin eval` that speak to the user."""

from skytwin.evaluating.flying import fly_suite
from skytwin.evaluating.judging import Judging
from skytwin.evaluating.tables import print_plan

__all__ = ["Judging", "fly_suite", "print_plan"]
