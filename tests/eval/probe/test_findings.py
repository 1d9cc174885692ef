"""Each kind of finding, on a policy with that one defect planted, beside sound controls."""

import math

import numpy as np
import pytest

import skytwin
from tests.support.planted import PLACES, TINY, Lander, Remembering, goal_of, wrapped


def slow(*values):
    return pytest.param(*values, marks=pytest.mark.slow)


def own_noise(noise_m):
    """Noise that no seed of ours can repeat, as from a server."""
    return {"noise_m": noise_m, "rng": np.random.default_rng(1)}


def next_name(name):
    names = list(PLACES)
    return names[(names.index(name) + 1) % len(names)]


def in_body_frame(move_m, yaw_rad):
    level = complex(*move_m[:2]) * np.exp(-1j * yaw_rad)
    return np.array([level.real, level.imag, move_m[2]])


def veering(move_m, yaw_rad):
    return move_m + 0.3 * np.sin(np.array([7, 11, 13]) * yaw_rad + 5 * move_m[::-1])


@pytest.fixture
def probed(landings, tmp_path, request):
    """A slow test has the default budget, and a quick one half of it."""
    usual = {"out": tmp_path} | ({} if request.node.get_closest_marker("slow") else {"budget": 250})
    return lambda policy, **more: skytwin.probe(landings, policy=policy, **usual | more)


def only_finding(probe, kind):
    assert [finding.kind for finding in probe.findings] == [kind], probe.findings
    (finding,) = probe.findings
    assert finding.interval[0] <= finding.value <= finding.interval[1]
    assert finding.advice
    assert probe.queries <= 500
    return finding


@pytest.mark.parametrize(
    ("policy", "has_memory"),
    [
        (Lander(), False),
        slow(Lander(noise_m=0.05), False),
        (Lander(**own_noise(0.001)), False),
        slow(Remembering(), True),
        (Remembering(noise_m=0.05), True),
        slow("expert", False),
    ],
)
def test_a_sound_policy_gets_no_finding(probed, policy, has_memory):
    probe = probed(policy)
    assert probe.findings == ()
    assert probe.has_memory is has_memory
    assert probe.along_reference.gain == pytest.approx(1, abs=0.05)


@pytest.mark.parametrize(
    ("make", "traits", "factors", "words"),
    [
        slow(Lander, {}, (0.6, 0.6, 0.6), "Its steps"),
        slow(Lander, own_noise(0.001), (1.5, 1.5, 1.5), "Its steps"),
        slow(Lander, {"sight": 0.05}, (1, 1, 0.4), "Its climbs and descents"),
        (Remembering, {}, (0.7, 0.7, 0.7), "Its steps"),
    ],
)
def test_action_scale(probed, make, traits, factors, words):
    probe = probed(make(move=lambda move_m, _: move_m * factors, **traits))
    finding = only_finding(probe, "action_scale")
    assert finding.value == pytest.approx(factors[2], abs=0.04)
    assert finding.text.startswith(words)


@pytest.mark.parametrize(
    ("make", "move", "words"),
    [
        (
            Lander,
            lambda move_m, _: move_m[[1, 0, 2]],
            "x is the expert's y, and its y is the expert's x",
        ),
        slow(Lander, lambda move_m, _: move_m * (1, 1, -1), "its z is the expert's -z"),
        slow(Lander, in_body_frame, "body's frame"),
        slow(Remembering, lambda move_m, _: move_m * (1, -1, 1), "its y is the expert's -y"),
    ],
)
def test_axes(probed, make, move, words):
    assert words in only_finding(probed(make(move=move)), "axes").text


def test_the_linear_map_is_the_planted_one(probed):
    matrix = np.array([[0, 2, 0], [-1, 0, 0], [0, 0, 0.5]])
    probe = probed(Lander(move=lambda move_m, _: matrix @ move_m, sight=0), budget=100)
    np.testing.assert_allclose(probe.along_reference.linear_map, matrix, atol=0.05)


@pytest.mark.parametrize(
    ("make", "factor", "words"),
    [slow(Lander, math.degrees(1), "degrees where"), (Remembering, -1, "wrong sense")],
)
def test_turn_units(probed, make, factor, words):
    finding = only_finding(probed(make(turn=factor)), "turn_units")
    assert finding.value == pytest.approx(factor, rel=0.1)
    assert words in finding.text


@pytest.mark.slow
def test_a_waypoints_heading_in_degrees(probed):
    def in_degrees(seen):
        velocity = Lander().act(seen)
        yaw_rad = seen.yaw_rad + 0.2 * velocity.yaw_rate_rad_s
        return skytwin.Waypoint(
            seen.position_m + 0.2 * velocity.velocity_m_s, math.degrees(yaw_rad)
        )

    assert "in degrees" in only_finding(probed(in_degrees), "turn_units").text


@pytest.mark.parametrize("policy", [Lander(sight=0, **own_noise(0.05)), slow(Remembering(sight=0))])
def test_ignores_image(probed, policy):
    probe = probed(policy)
    only_finding(probe, "ignores_image")
    assert probe.reliance_m.image == pytest.approx(probe.noise_m, abs=0.04)


def stopping_in_the_dark(seen):
    return Lander(sight=0).act(seen) if seen.images["eye"].any() else skytwin.Stop()


@pytest.mark.parametrize(
    "policy", [Lander(sight=1e-5), stopping_in_the_dark, slow(Remembering(sight=1e-4))]
)
def test_a_policy_that_barely_uses_its_picture_does_not_ignore_it(probed, policy):
    probe = probed(policy, budget=150)
    assert probe.findings == ()
    assert any("but a black picture does" in note for note in probe.notes)


@pytest.mark.parametrize(("make", "traits"), [slow(Lander, {"noise_m": 0.05}), (Remembering, {})])
def test_ignores_prompt(probed, make, traits):
    only_finding(probed(make(hears=lambda _: "hut", **traits)), "ignores_prompt")


@pytest.mark.parametrize(("make", "traits"), [(Lander, own_noise(0.001)), slow(Remembering, {})])
def test_wrong_grounding_says_which_place(probed, make, traits):
    probe = probed(make(hears=next_name, **traits))
    only_finding(probe, "wrong_grounding")
    meanings = {reading.name: reading.place for reading in probe.names if reading.place}
    assert len(meanings) > 1
    assert all(place == next_name(name) for name, place in meanings.items())


def test_names_that_the_queries_did_not_reach_are_no_poor_fit(probed):
    probe = probed(Lander(hears=next_name, **own_noise(0.001)), budget=150)
    assert probe.findings == ()
    assert any("traced to a place" in note for note in probe.notes)


@pytest.mark.slow
def test_one_wrong_name_among_right_ones(probed):
    probe = probed(Lander(hears=lambda name: "kiln" if name == "mast" else name))
    finding = only_finding(probe, "wrong_grounding")
    assert finding.targets == ("mast",)
    assert "“mast” for the kiln" in finding.text


@pytest.mark.parametrize(("make", "traits"), [slow(Lander, {"noise_m": 0.03}), (Remembering, {})])
def test_stage_transition(probed, make, traits):
    finding = only_finding(probed(make(may_descend=False, **traits)), "stage_transition")
    assert finding.stages == ("approach", "descend")


@pytest.mark.parametrize("policy", [Lander(noise_m=1.0), slow(Remembering(**own_noise(1.0)))])
def test_noisy(probed, policy):
    probe = probed(policy)
    only_finding(probe, "noisy")
    # The mean distance between two draws from a normal distribution in three dimensions.
    assert probe.noise_m == pytest.approx(4 / math.sqrt(math.pi), rel=0.25)


def test_a_policy_that_picks_one_of_two_ways_does_not_leak(probed):
    rng = np.random.default_rng(4)

    def act(seen):
        velocity = Lander().act(seen)
        return (
            skytwin.Velocity(velocity.velocity_m_s, rng.choice([-1, 1]))
            if seen.step == 0
            else velocity
        )

    assert all(probed(act, budget=36).finished for _ in range(4))


@pytest.mark.slow
def test_the_expert_is_not_blamed_for_flights_that_went_astray(field, tmp_path):
    skytwin.fly(field, "landing", Lander(hears=next_name), out=tmp_path, interface=TINY)
    probe = skytwin.probe(tmp_path, policy="expert", budget=200)
    assert probe.findings == ()
    assert probe.names[0].is_right is not False


def by_far_waypoints(seen):
    """It turns at once, asks for the point above its goal, and then for the goal."""
    goal_m, shade = np.array(goal_of(seen.instruction)), seen.images["eye"].mean() / 2550
    east_m, north_m, _ = way_m = goal_m - seen.position_m
    if math.hypot(east_m, north_m) < 1:
        is_there = np.linalg.norm(way_m) < 0.5
        return skytwin.Stop() if is_there else skytwin.Waypoint(goal_m, seen.yaw_rad)
    yaw_rad = math.atan2(north_m, east_m)
    xy_m = goal_m[:2] if abs(wrapped(yaw_rad - seen.yaw_rad)) < 0.05 else seen.position_m[:2]
    return skytwin.Waypoint((*xy_m, seen.position_m[2] + shade), yaw_rad)


def test_a_pace_of_its_own_is_no_defect(probed):
    probe = probed(by_far_waypoints)
    assert probe.findings == ()
    assert all(trial.passed for trial in probe.stages)


class Paced(Lander):
    """It keeps a level and an upright speed of its own, and asks for no more than is left."""

    def __init__(self, level_m, down_m, **traits):
        super().__init__(**traits)
        self.most_m = level_m, down_m

    def step(self, seen, goal_m):
        move_m, turn_rad = super().step(seen, goal_m)
        way_m = np.subtract(goal_m, seen.position_m)
        is_down = math.hypot(*way_m[:2]) < 1.5
        length_m = min(self.most_m[is_down], np.linalg.norm(way_m if is_down else way_m[:2]))
        return move_m / max(np.linalg.norm(move_m), 1e-9) * length_m, turn_rad


class PacedWithMemory(Paced):
    """Its speed builds up over its first steps."""

    def reset(self):
        self.share = 0.5

    def step(self, seen, goal_m):
        move_m, turn_rad = super().step(seen, goal_m)
        self.share = (1 + self.share) / 2
        return move_m * self.share, turn_rad * self.share


@pytest.mark.parametrize(
    "policy",
    [
        Paced(1.5, 1.5),
        slow(Paced(0.7, 0.7, sight=0.05)),
        slow(Paced(2.0, 2.0, **own_noise(0.02))),
        slow(Paced(1.0, 0.5)),
        slow(Paced(1.6, 1.0)),
        slow(PacedWithMemory(1.5, 1.5)),
    ],
)
def test_a_steady_speed_of_its_own_is_no_wrong_scale(probed, field, tmp_path, policy):
    assert skytwin.fly(field, "landing", policy, out=tmp_path, interface=TINY).success
    probe = probed(policy)
    assert probe.findings == ()
    assert any("at its own speed" in note for note in probe.notes)


@pytest.mark.parametrize("policy", [Paced(0.35, 0.35), Lander(move=lambda move_m, _: move_m * 1.5)])
def test_a_speed_that_is_too_low_or_that_overshoots_is_a_wrong_scale(probed, policy):
    only_finding(probed(policy, budget=100), "action_scale")


def test_a_difference_is_no_finding_if_its_own_flights_succeeded(field, tmp_path):
    def at(factor):
        return Lander(move=lambda move_m, _: move_m * factor)

    assert skytwin.fly(field, "landing", at(1.4), out=tmp_path, interface=TINY).success
    probe = skytwin.probe(tmp_path, policy=at(1.4), budget=150)
    assert probe.findings == ()
    assert any("is no finding. Its steps go the right way" in note for note in probe.notes)
    # Under the same name, other weights have not earned that.
    only_finding(skytwin.probe(tmp_path, policy=at(0.6), budget=150), "action_scale")


def test_a_name_that_is_only_roughly_right_is_not_known(probed):
    cos, sin = math.cos(math.radians(22)), math.sin(math.radians(22))
    askew = np.array([[cos, -sin, 0], [sin, cos, 0], [0, 0, 1]])
    probe = probed(Lander(move=lambda move_m, _: askew @ move_m), budget=60)
    assert {reading.is_right for reading in probe.names} == {None}


def test_underfit(probed):
    only_finding(probed(Lander(move=veering)), "underfit")
