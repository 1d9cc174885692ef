"""A stand-in for AerialDojo's evaluator and package, run as a script on the standard library alone.

It calls a policy in the same order, prints the same summary, and has a wall 2.25 m to the north.
"""

import importlib
import json
import math
import os
import sys
from enum import Enum
from pathlib import Path
from types import ModuleType

WALL_NORTH_M, BUDGET = 2.25, 4
VALUES = ["forward", "left", "right", "ascend", "descend", "rotl", "rotr", "stop"]
PolicyAction = Enum("PolicyAction", {value.title(): value for value in VALUES}, type=str)


class NavigationPolicy:
    pass


class PolicyFactory:
    @staticmethod
    def create(name, **keywords):
        module, _, attribute = name.partition(":")
        found = getattr(importlib.import_module(module), attribute)
        assert issubclass(found, NavigationPolicy)
        return found(**keywords)


class Scripted(NavigationPolicy):
    def __init__(self, scripts, api_key=""):
        self._scripts, self._key = iter(scripts), api_key

    def reset(self, observation):
        self._words = iter(next(self._scripts))

    def forward(self, observation):
        assert "distance_to_goal" in observation
        word = next(self._words)
        if word == "raise":
            raise ValueError(f"out of ideas {self._key}".strip())
        if word == "refused":
            raise RuntimeError("no model") from ConnectionRefusedError()
        if word == "die":
            os._exit(9)
        self.last_raw_response, self.last_valid = f"I say {word}", word in VALUES
        return PolicyAction(word if self.last_valid else "stop")


class Raw:
    """What the wrapper uses of a NumPy array: one blue pixel, in blue, green, red order."""

    shape = (1, 1, 3)

    def tobytes(self):
        return bytes([255, 0, 0])


def evaluate(policy, index, task, png):
    north, east, down, yaw, step, travelled, reason = 0.0, 0.0, -3.0, 0.0, 0, 0.0, ""
    while not reason:
        pose = [north, east, down, 0, 0, math.sin(yaw / 2), math.cos(yaw / 2)]
        observation = {"task": task, "pose": pose, "step": step, "rgb": [png, None, Raw()]}
        observation |= {"move_distance": travelled, "distance_to_goal": 9.0}
        if step == 0:
            policy.reset(observation)
        action = policy.forward(observation)
        assert isinstance(action, PolicyAction)
        step += action.value != "stop"
        yaw += math.radians(15) * (action.value == "rotr")
        if action.value == "forward":
            metres = min(1, (WALL_NORTH_M - north) / math.cos(yaw))
            north, east = north + metres * math.cos(yaw), east + metres * math.sin(yaw)
            travelled += metres
            reason = "collision" * (metres < 1)
        reason = reason or "stop" * (action.value == "stop") or "max_steps" * (step == BUDGET)
    summary = {"episode_index": index, "termination_reason": reason, "move_distance_m": travelled}
    print(json.dumps(summary), flush=True)


if __name__ == "__main__":
    sys.modules["AerialDojo"] = ModuleType("AerialDojo")
    sys.modules["AerialDojo.policies"] = sys.modules["__main__"]
    job = json.loads(sys.argv[1])
    wrapper = PolicyFactory.create("skytwin.aerialdojo:RecordingPolicy", **job["policy_config"])
    for number, row in enumerate(job["tasks"]):
        evaluate(wrapper, number, row, Path(row["task_dir"], row["image"]).read_bytes())
