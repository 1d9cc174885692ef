"""Every number in a search's sentences is worked out again here, plainly, from its track."""

import math
import random
import re
from collections import Counter
from dataclasses import replace
from itertools import pairwise

import numpy as np
import pytest

from skytwin_core.geometry.camera import Intrinsics, Mount
from skytwin_core.geometry.transforms import Pose
from skytwin_replay.analysis.diagnosis.search.goal_object import object_at
from skytwin_replay.episode.conventions.aerialdojo import MOUNTS
from skytwin_replay.episode.episode import Decision
from tests.support.flights.searches import (
    ANCHOR_M,
    CART,
    GROUND,
    PLACES,
    SHED,
    diagnosed,
    mesh_of,
    search,
)

BOXES = CART, SHED, GROUND, [(8, -14, 0), (9, -3, 1.5)], [(24, -9, 0), (25, -3, 6)]
MESH = mesh_of(*BOXES)
THING = object_at(MESH, PLACES.objects[0].position_m)
SMALL = Mount("small", Intrinsics.from_fov(80, 60, 70), pitch_deg=-15)
OF_CONTACT = "collision", "near_miss"
"""Their sentences are not a search's own."""


def random_search(seed):
    draw = random.Random(seed)

    def part():
        n = draw.randint(1, 6)
        wander = "".join(draw.choices("FFFFFLR<<>>UD", k=4 * n))
        repeats = "F<<" * 12 * n, ("L" * n + "R" * n) * 4, ("<" * n + ">" * n) * 4, ">" * 17 * n
        return draw.choice([wander, wander, "F" * 3 * n, "<" * 2 * n, draw.choice(repeats)])

    opening = draw.choice(
        ["", "", "F" * 17, "U" + "F" * 24, "D" + "F" * 22, "<" * 6 + "F" * 19 + "_" * 9]
    )
    letters = opening + "".join(part() for _ in range(draw.randint(0, 3)))
    ending = draw.choice(["stop", "stop", "budget", "budget", "link_lost", "interrupted"])
    start_m = draw.uniform(-1, 1), draw.uniform(-1, 1), draw.uniform(2.8, 3.6)
    mounts = draw.choice([MOUNTS[:1], MOUNTS[1:3], (SMALL,)])
    episode = search(letters or "F", ending, mounts, start_m=start_m)
    asked = range(0, len(episode.true) - (ending != "stop"), draw.choice([1, 3, 5]))
    return replace(episode, decisions=tuple(Decision(step, None) for step in asked))


def is_in_view(camera):
    """Project the object's points, and cut the lines to them with each box's three slabs."""
    lens, rays_m = camera.intrinsics, THING.points_m - camera.position_m
    x, y, z = (rays_m @ camera.rotation_scene_camera).T
    u, v = lens.fx * x / z + lens.cx, lens.fy * y / z + lens.cy
    shown = (z > 0) & (u >= 0) & (u <= lens.width) & (v >= 0) & (v <= lens.height)
    rays_m = rays_m[shown & (lens.fx * THING.size_m / z >= 5)]
    shares = (np.array(BOXES)[:, :, None] - camera.position_m) / rays_m
    enters, leaves = shares.min(axis=1).max(axis=2), shares.max(axis=1).min(axis=2)
    meets = np.where(enters > 0, enters, leaves)
    short = meets < 1 - 0.05 / np.linalg.norm(rays_m, axis=1)
    return not ((enters <= leaves) & (leaves > 0) & short).any(axis=0).all()


class Facts:
    """Each method checks the numbers of one phrase, which its entry in `PHRASES` gives."""

    def __init__(self, episode):
        track = episode.true
        self.points, self.yaws = track.positions_m.tolist(), np.unwrap(track.yaw_rad).tolist()
        self.gaps = [math.dist(point, ANCHOR_M) for point in self.points]
        self.last, self.asked = len(track) - 1, [d.step for d in episode.decisions]
        poses = {step: Pose(track.positions_m[step], track.wxyz[step]) for step in self.asked}
        self.views = {
            step: [m.name for m in episode.mounts if is_in_view(m.camera_at(pose))]
            for step, pose in poses.items()
        }
        self.seen = [step for step in self.asked if self.views[step]]

    def first_seen(self, step, metres, camera):
        in_camera = camera is None or camera in self.views[step]
        return step == self.seen[0] and near(metres, self.gaps[step]) and in_camera

    def last_seen(self, step, metres):
        return step == self.seen[-1] and near(metres, self.gaps[step])

    def observations(self, seen, asked, last):
        return (seen, asked, last) == (len(self.seen), len(self.asked), self.seen[-1])

    def once(self):
        return len(self.seen) == 1

    def never_seen(self, step=None):
        return not self.seen and step in (None, self.asked[-1])

    def began(self, metres):
        return near(metres, self.gaps[0])

    def no_nearer(self):
        return min(self.gaps) > self.gaps[0] - 0.05

    def flew(self, metres):
        return near(metres, sum(math.dist(a, b) for a, b in pairwise(self.points)))

    def nearest(self, after, metres, step):
        first = self.seen[0] if after else 0
        least = min(self.gaps[first:])
        return step >= first and near(metres, least) and self.gaps[step] < least + 1e-5

    def stayed(self, metres):
        return near(metres, max(math.dist(self.points[0], point) for point in self.points))

    def left(self, radius, step):
        steps = range(1, self.last + 1)
        return radius == 3 and step == min(i for i in steps if self.gaps[i - 1] <= 3 < self.gaps[i])

    def side(self, side, radius):
        return radius == 3 and (side == "inside") == (self.gaps[-1] <= 3)

    def ended(self, step):
        return step == self.last

    def final(self, metres):
        return near(metres, self.gaps[-1])

    def at_shed(self, metres):
        return near(metres, math.dist(self.points[-1], (0, 20, 2)))

    def made_for_shed(self, step):
        gaps = [math.dist(point, (0, 20, 2)) for point in self.points[step:]]
        return gaps[1] < gaps[0] and max(gaps) == gaps[0] >= gaps[-1] + 3

    def collided(self, step):
        def clearance(point):
            return min(math.dist(point, np.clip(point, *box)) for box in BOXES)

        move = np.linspace(self.points[step - 1], self.points[step], 40)
        touched = min(map(clearance, move)) < 0.501
        return touched and min(map(clearance, self.points[:step])) > 0.5

    def spun(self, times, first, last):
        turns = abs(self.yaws[last] - self.yaws[first]) / math.tau
        return self._on_the_spot(first, last) and times == int(turns + 1e-6)

    def swung(self, times, first, last):
        return self._on_the_spot(first, last) and times == legs(self.yaws[first : last + 1]) // 2

    def paced(self, times, first, last):
        points = np.array(self.points[first : last + 1])
        axis = np.linalg.svd(points - points.mean(axis=0), full_matrices=False)[2][0]
        return times == legs(points @ axis) // 2

    def circled(self, times, first, last):
        x, y, _ = (self.points[first : last + 1] - np.mean(self.points[first:last], axis=0)).T
        bearings = np.unwrap(np.arctan2(y, x))
        return abs(abs(bearings[-1] - bearings[0]) / math.tau - times) < 0.2

    def _on_the_spot(self, first, last):
        return np.ptp(self.points[first : last + 1], axis=0).max() < 1e-9


def near(said, exact):
    return abs(said - exact) <= 0.05 + 1e-9


def legs(values):
    senses = [b > a for a, b in pairwise(values) if abs(b - a) > 1e-6]
    return 1 + sum(a != b for a, b in pairwise(senses))


SPAN = "# times from step # to step #"
PHRASES = {
    r"first in view at step #, # m away(?:, in the (\w+) camera)?": Facts.first_seen,
    "last in view at step #, # m away": Facts.last_seen,
    "in # of # observations, last at step #": Facts.observations,
    "and not again": Facts.once,
    "never seen(?:, up to the last observation at step #)?": Facts.never_seen,
    "began # m from the goal": Facts.began,
    "came no nearer": Facts.no_nearer,
    "(?:flew|flying) # m": Facts.flew,
    "its nearest (after that )?was # m, at step #": Facts.nearest,
    "stayed within # m of the start": Facts.stayed,
    "inside the # m radius, (?:and )?left it at step #": Facts.left,
    "(inside|outside) the # m radius": Facts.side,
    "(?:stopped|ran out of steps|was lost|was interrupted|flight ended) at step #": Facts.ended,
    "# m from the goal": Facts.final,
    "# m from (?:it|the shed)": Facts.at_shed,
    "made for the shed from step #": Facts.made_for_shed,
    "collided at step #": Facts.collided,
    f"spun round on the spot {SPAN}": Facts.spun,
    f"turned left and right on the spot {SPAN}": Facts.swung,
    f"went to and fro {SPAN}": Facts.paced,
    f"went round in circles {SPAN}": Facts.circled,
}


def parsed(word):
    if word is None or not word[0].isdigit():
        return word
    return float(word) if "." in word else int(word)


def check(text, facts, used):
    rest = text.lower()
    for phrase, holds in PHRASES.items():
        pattern = phrase.replace("#", r"(\d+(?:\.\d+)?)")
        for match in re.finditer(pattern, rest):
            assert holds(facts, *map(parsed, match.groups())), f"`{match[0]}` is false in: {text}"
            used[phrase] += 1
        rest = re.sub(pattern, "", rest)
    assert not re.search(r"\d", rest), f"A number is not recognised in: {text}"


@pytest.mark.filterwarnings("ignore:divide by zero", "ignore:invalid value")
def test_every_number_in_a_sentence_follows_from_the_track():
    used = Counter()
    for seed in range(200):
        episode = random_search(seed)
        diagnosis, facts = diagnosed(episode, MESH), Facts(episode)
        findings = [f for f in diagnosis.findings if f.kind not in OF_CONTACT]
        verdict = [] if diagnosis.cause in OF_CONTACT else [diagnosis.summary]
        for text in (*verdict, *diagnosis.story, *(finding.text for finding in findings)):
            check(text, facts, used)
        for finding in findings:
            assert re.search(rf"step {finding.step}\b", finding.text)
            assert finding.t_s == episode.step_t_s[finding.step]
    assert used.keys() == PHRASES.keys()


@pytest.mark.parametrize("text", ["Began 18.0 m from the goal.", "It hovered for 4 steps."])
def test_a_false_or_unknown_number_is_caught(text):
    with pytest.raises(AssertionError):
        check(text, Facts(search("F")), Counter())
