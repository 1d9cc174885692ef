"""The parts of `skytwin eval` that speak to the user."""

from skytwin.cli.eval.flying import fly_suite
from skytwin.cli.eval.judging import Judging
from skytwin.cli.output.suite import print_plan

__all__ = ["Judging", "fly_suite", "print_plan"]
