"""The parts of `skytwin eval` that speak to the user."""

from skytwin.cli.eval.judging import SuiteGates
from skytwin.cli.output.suite import print_plan

__all__ = ["SuiteGates", "print_plan"]
