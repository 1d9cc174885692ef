"""What a stranger reads and sees in a film or a presentation."""

import re
from dataclasses import replace
from pathlib import Path
from typing import get_args

import numpy as np
import pytest

from skytwin_replay.analysis.causes import CAUSES
from skytwin_replay.episode.episode import Event, Frame, Layer
from skytwin_replay.episode.metadata import LogInfo
from skytwin_replay.episode.task import Goal
from skytwin_replay.readers.missions.tasks import task_through
from skytwin_replay.readers.missions.waypoints import MissionWaypoint, Waypoints
from skytwin_viewer.app.panels.captions import inset
from skytwin_viewer.app.presentation import PresentationClip
from skytwin_viewer.model import palette
from skytwin_viewer.model.audience import facts
from skytwin_viewer.model.audience.crash import crash_in_words
from skytwin_viewer.model.audience.verdict import AT_FAULT, HEADLINES, plain_story, plain_verdict
from skytwin_viewer.model.audience.view import AudienceView
from skytwin_viewer.model.audience.words import plain
from skytwin_viewer.report.frames import strip_of
from skytwin_viewer.video.overlays.canvas import WARN
from skytwin_viewer.video.overlays.score_card import score_card
from skytwin_viewer.video.quality import DRAFT
from tests.support.filming import (
    count_near,
    film_of,
    flight,
    pixel_of,
    run_of,
    shares_across,
    view_of,
)
from tests.support.scenes.yard import route_task, search_task, wall_task, write_yard
from tests.viewer import flights
from tests.viewer.report_runs import landings
from tests.viewer.stories import retold, view_in, with_results

JARGON = re.compile(
    r"\b(steps?|polic\w+|reference|privileged|layer|nominal|tcr|ndtw|c?spl|mesh|splats?|episodes?"
    r"|official|clearance|setpoints?|estimat(e|or)|observations?|rollout|failsafe|armed|server)\b",
    re.IGNORECASE,
)
HUT_M = (-9, 11, 4)
TURNS = np.linspace(0, 2 * np.pi, 90)
LAP = np.column_stack([-9 + 15 * np.cos(TURNS), 11 + 15 * np.sin(TURNS), 0 * TURNS + 50])


@pytest.fixture(scope="module")
def yard(tmp_path_factory):
    return write_yard(tmp_path_factory.mktemp("yard"))


def shown(episode, scene=None):
    return AudienceView.showing(view_of(episode, scene))


def all_words(view):
    verdict = plain_verdict(view)
    lines = [verdict.headline, verdict.text, verdict.at_fault, facts.what_flew(view)]
    lines += [facts.remarks(view), *facts.figures(view), facts.route_label(view)]
    lines += [line.text for line in plain_story(view)] + [mark.label for mark in view.marks]
    return "\n".join(lines)


def circling(rows=LAP):
    return flight(rows, route_task(LAP, kind="orbit-h"))


def test_every_cause_and_layer_has_plain_words(yard):
    assert (set(HEADLINES), set(AT_FAULT)) == (set(CAUSES), set(get_args(Layer)))
    run = run_of(circling(), scene=yard)
    summary = "Left the reference at step 60. Fly it without the fault."
    for cause in [*CAUSES.values(), replace(CAUSES["drift"], name="of_a_plugin")]:
        told = retold(run, cause=cause.name, layer=cause.layer, t_s=12.0, summary=summary)
        words = all_words(AudienceView.showing(view_in(told)))
        assert not JARGON.search(words), words
        assert "without the fault" not in words


@pytest.mark.parametrize("has_scene", [True, False])
def test_routes_searches_and_logs_are_told_without_our_terms(yard, has_scene):
    spec = {"policy": {"kind": "expert", "settings": {}}, "vehicle": {"kind": "quadrotor"}}
    search = search_task(budget=3)
    episodes = [
        replace(circling(), settings={"spec": spec}),
        *map(circling, (LAP[:40], LAP[::-1], LAP + np.array([0, 0, 12]), LAP[:1].repeat(9, 0))),
        flight(search.route.positions_m, search_task(), ending="stop"),
        flight(search.route.positions_m[:4], search, ending="budget"),
        flight(LAP, nominal_clock=True),
    ]
    for episode in episodes:
        words = all_words(shown(episode, yard if has_scene else None))
        assert not JARGON.search(words), words
        assert ("Whether it hit anything is not known" in words) != has_scene


def test_steps_become_seconds_and_a_places_name_stays_as_it_is(yard):
    run = with_results(run_of(circling(), scene=yard), target="reference step 3")
    text = "Reached the reference step 3 at step 60, 2 m above the reference."
    told = "Reached the reference step 3 at 12 s, 2 m above the planned height."
    assert plain(text, view_in(run)) == told


@pytest.mark.parametrize(
    ("start_m", "end_m", "words"),
    [
        ((-9, -4, 2), (-9, 16, 2), "crashed into the hut at 2.3 s"),
        ((-8, 12, 16), (-8, 12, -4), "crashed into the hut at 2.3 s"),
        ((-9, 3, 12), (-9, 3, -8), "crashed into the ground near the hut at 2.3 s"),
        ((8, -8, 5), (28, -8, 5), "crashed into an obstacle at 2.3 s"),
    ],
)
def test_a_place_is_named_as_hit_only_if_it_was(yard, start_m, end_m, words):
    rows = np.linspace(start_m, end_m, 21)
    assert crash_in_words(shown(flight(rows, route_task(rows)), yard)) == words


def test_a_rollout_is_filmed_only_up_to_its_crash(tmp_path):
    whole = view_in(landings(tmp_path, ["veering"]))
    view = AudienceView.showing(whole)
    assert view.span_s[1] == whole.contact.t_s < whole.span_s[1] - 3
    assert not JARGON.search(all_words(view))
    assert "times are assumed" in all_words(view)


def test_a_crash_after_the_ending_is_filmed_and_told(yard):
    task, lost = wall_task(), Event(1.0, "link_lost", layer="link")
    fields = {"ending": "link_lost", "events": (lost,), "scored_span_s": (0.0, 1.0)}
    episode = flight(task.route.positions_m[:12], task, settings={"run_out": True}, **fields)
    view = shown(episode, yard)
    assert view.span_s == pytest.approx((0, 1.9), abs=0.01)
    assert re.fullmatch(
        r"The connection .* lost at 1 s\. It crashed .* 1\.9 s\.", plain_verdict(view).text
    )


def test_at_a_crash_the_inset_shows_the_last_clear_picture(yard):
    clear, grey = np.zeros((24, 32, 3), np.uint8), np.full((24, 32, 3), 128, np.uint8)
    clear[:, 16:] = 200, 0, 200
    rows = [(x, 0, 5) for x in range(-10, 31)]
    frames = [Frame(n / 5, "eye", lambda n=n: clear if n < 20 else grey) for n in range(41)]
    episode = flight(rows, route_task(rows), frames=tuple(frames))
    film = film_of(episode, scene=yard)
    paused = [n for n, frame in enumerate(film.storyboard.frames) if frame.pause][-5]
    assert film.storyboard.frames[-1].elapsed_s == pytest.approx(5.9, abs=0.01)
    assert count_near(film.frame(paused), (200, 0, 200), 5) > 1000
    assert "what it saw, 2 s before" in inset(shown(episode, yard), 5.9, True)["inset"]
    (before,) = [p for p in strip_of(view_of(episode, yard)).pictures if p.kind == "contact"]
    assert before.when == "step 17"


def test_a_perfect_flight_closes_with_no_warning(tmp_path):
    view = AudienceView.showing(view_in(landings(tmp_path, ["faithful"])))
    assert plain_verdict(view).text == "It did what it was asked, and hit nothing."
    assert count_near(score_card(view, 640, True, 1).convert("RGB"), WARN) == 0


def far_search():
    task = replace(search_task(), goal=Goal((70, 60, 2), "barrel", None, 99.0))
    return flight([(-x, 0, 8) for x in range(40)], task, ending="stop"), (70, 60, 2)


@pytest.mark.parametrize("panes", [1, 2])
@pytest.mark.parametrize(("episode", "target_m"), [(circling(), HUT_M), far_search()])
def test_every_frame_holds_the_drone_and_the_target(yard, episode, target_m, panes):
    film = film_of(*[episode] * panes, scene=yard)
    for frame, camera in zip(film.storyboard.frames, film.panes[0].cameras, strict=True):
        lens = camera.intrinsics
        right = 0.63 if frame.closing and frame.card == panes == 1 else 0.97  # Beside the card.
        for point_m in target_m, episode.flown.pose_at(frame.elapsed_s).position_m:
            row, column = pixel_of(point_m, camera)
            assert 0.03 < column / lens.width < right
            assert 0.03 < row / lens.height < 0.87


@pytest.mark.parametrize("motion", ["chase", "orbit"])
def test_a_pauses_card_leaves_the_targets_label_in_view(yard, motion):
    film = film_of(circling(LAP + np.array([0, 0, 12])), scene=yard, motion=motion, quality=DRAFT)
    paused = next(n for n, f in enumerate(film.storyboard.frames) if f.pause and f.card == 1)
    row, column = pixel_of((-9, 11, 0), film.panes[0].cameras[paused])
    around = np.asarray(film.panes[0].draw(paused))[row - 60 : row + 32, column - 40 : column + 40]
    assert count_near(around, palette.GOAL) > 60


def test_a_presentation_holds_the_target_too(yard):
    clip = PresentationClip.of(shown(circling(), yard), 16 / 9)
    for clock_s in np.arange(0, clip.lasts_s, 0.5):
        assert all(
            0.05 < each < 0.88 for each in shares_across(HUT_M, clip.view_at(clock_s), 16 / 9)
        )


def test_the_target_is_named_and_tied_to_the_route(yard):
    view = shown(circling(), yard)
    assert view.marks[-1].label == "target: hut"
    assert facts.route_label(view) == "planned route round the hut"
    assert np.allclose(view.target.ties_m[:, 0], HUT_M)
    assert np.allclose(view.target.ties_m[:, 1, 2], 50)
    film = film_of(circling(), scene=yard, quality=DRAFT)
    row, column = pixel_of(view.target.foot_m, film.panes[0].cameras[0])
    beneath = np.asarray(film.panes[0].draw(0))[row + 10 : row + 32, column - 40 : column + 40]
    assert count_near(beneath, palette.GOAL) > 30, "its label"
    assert shown(circling()).target.top_m == pytest.approx((-9, 11, 50), abs=0.5)


def test_a_mission_shows_its_waypoints_and_any_other_route_its_end():
    def mission(count):
        points = [MissionWaypoint(f"waypoint {n + 1}", 0j, 0, "origin") for n in range(count)]
        at_m = np.array([(20 * n, 30 * (n % 2), 10) for n in range(count)], float)
        task = task_through(Waypoints(Path("a.plan"), points, LogInfo("mission")), at_m, 0, False)
        return flight(task.route.positions_m, task)

    def labelled(episode):
        return {m.label: m.position_m for m in shown(episode).marks if m.kind == "waypoint"}

    assert labelled(mission(3)) == {"waypoint 2": (20, 30, 10), "waypoint 3": (40, 0, 10)}
    assert facts.route_label(shown(mission(3))) == "planned route through the waypoints"
    assert count_near(film_of(mission(3), quality=DRAFT).frame(0), palette.GOAL) > 60
    many = labelled(mission(40))
    assert (len(many), list(many)[-1]) == (8, "waypoint 40")
    line = [(x, 0, 5) for x in range(40)]
    assert labelled(flight(line, route_task(line, kind=None))) == {"end of the route": (39, 0, 5)}
    assert labelled(flight(line)) == {}


def test_a_reflight_is_shown_beside_its_original():
    line = np.array([(x, 0, 5) for x in range(40)], float)
    episode = flight(line, original=flight(line + np.array([0, 2.5, 0])).true)
    assert "It was at most 2.5 m from the original flight." in all_words(shown(episode))
    scene = np.asarray(film_of(episode, quality=DRAFT).frame(0))[130:420]
    assert count_near(scene, palette.TRACKS["original"], 25) > 100


def test_an_autopilots_clock_is_explained_and_its_boot_is_off_the_timeline(tmp_path):
    flights.record(tmp_path / "a.mcap")
    episode = flights.opened(tmp_path).view.episode
    whole = view_of(replace(episode, events=(Event(-40, "message", "Booted"), *episode.events)))
    assert whole.whole_span_s[0] == -5
    words = all_words(AudienceView.showing(whole))
    assert "shown from 10 s on its clock" in words
    assert "Flew for" not in words
