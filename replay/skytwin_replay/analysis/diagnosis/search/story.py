"""A search in a few plain lines: looking, approaching and stopping. Its findings come with them."""

from dataclasses import replace

from skytwin_replay.analysis.diagnosis.search.circling import Circling
from skytwin_replay.analysis.diagnosis.search.phrases import (
    at,
    circled,
    metres,
    metres_at,
    radius,
    sentence,
    why_unseen,
)
from skytwin_replay.analysis.diagnosis.search.reading import Search
from skytwin_replay.analysis.diagnosis.search.visibility import GoalVisibility
from skytwin_replay.analysis.metrics.search import has_stopped
from skytwin_replay.analysis.places import the
from skytwin_replay.analysis.verdict import Diagnosis, Finding
from skytwin_replay.episode.episode import Ending

_MOST_CIRCLINGS = 3
_ENDINGS: dict[Ending | None, str] = {
    "budget": "ran out of steps",
    "contact": "collided",
    "policy_error": "the policy failed",
    "policy_stall": "the policy stalled",
    "server_error": "the policy's server failed",
    "link_lost": "the link was lost",
    "takeover": "the flight was taken over",
    "safety_stop": "a safety limit ended the flight",
    "interrupted": "the flight was interrupted",
}


def with_search_story(diagnosis: Diagnosis, search: Search) -> Diagnosis:
    """Return the diagnosis with the search's story and findings, whatever its cause."""
    circlings = _longest(search.circlings)
    story = (
        _looking(search),
        _approaching(search),
        *(sentence(circled(search, circling)) for circling in circlings),
        _stopping(search),
    )
    findings = [
        _finding(search, "oscillation", sentence(circled(search, circling)), circling.start_s)
        for circling in circlings
        if (diagnosis.cause, diagnosis.t_s) != ("oscillation", circling.start_s)
    ]
    if diagnosis.cause != "none" and (sighting := _sight_finding(search)):
        findings.insert(0, sighting)
    return replace(
        diagnosis, story=tuple(filter(None, story)), findings=(*diagnosis.findings, *findings)
    )


def _longest(circlings: tuple[Circling, ...]) -> list[Circling]:
    """Return the few longest stretches, in order of time."""
    longest = sorted(circlings, key=lambda each: each.start_s - each.end_s)[:_MOST_CIRCLINGS]
    return [each for each in circlings if each in longest]


def _looking(search: Search) -> str:
    sight = search.sight
    if isinstance(sight, str):
        return f"Whether the goal was in view is not known: {sight}."
    if len(sight.seen_s) == 0:
        return f"The goal was never seen: {why_unseen(sight)}."
    first_s, last_s = sight.seen_s[[0, -1]].tolist()
    camera = sight.cameras[int(sight.clear[sight.t_s.searchsorted(first_s)].argmax())]
    first = (
        f"The goal was first in view{at(search, first_s)}, "
        f"{metres(search, search.distance_at(first_s).metres)} away, in the {camera} camera"
    )
    if last_s == first_s:
        return f"{first}, and not again."
    share = f"{len(sight.seen_s):,} of {len(sight.t_s):,} observations"
    return f"{first}; it was in {share}, last{at(search, last_s)}."


def _approaching(search: Search) -> str | None:
    start, nearest, approach = search.start, search.nearest(), search.approach
    if approach is None:
        return None
    flew = f"{approach.travelled_m:.1f} m"
    if start is None:
        near = f"; its nearest to the goal was {metres_at(search, nearest)}" if nearest else ""
        return f"Flew {flew}{near}."
    began = f"Began {metres(search, start.metres)} from the goal and flew {flew}"
    if nearest is None or nearest.metres > start.metres - 0.05:
        return f"{began}, but came no nearer."
    return f"{began}; its nearest was {metres_at(search, nearest)}."


def _stopping(search: Search) -> str:
    episode, approach = search.episode, search.approach
    ended = "stopped" if has_stopped(episode) else _ENDINGS.get(episode.ending, "the flight ended")
    text = f"{ended}{at(search, search.end_s)}"
    collided = f"collided{at(search, search.contact_s)}"
    if search.contact_s is not None and collided != text:
        text = f"{collided}, and then {text}"
    if search.visit:
        text += f", {search.visit.gap_m:.1f} m from {the(search.visit.place.name)}"
    if approach is None:
        return sentence(text)
    side = "inside" if approach.final_m <= search.rules.goal_radius_m else "outside"
    return sentence(
        f"{text}, {metres(search, approach.final_m)} from the goal and {side} {radius(search)}"
    )


def _sight_finding(search: Search) -> Finding | None:
    """Say what came of looking in a search that failed, at the moment that shows it."""
    sight, outcome = search.sight, search.outcome
    if not isinstance(sight, GoalVisibility) or outcome is None:
        return None
    if outcome == "never_seen":
        end_s = float(sight.t_s[-1])
        text = f"Never seen, up to the last observation{at(search, end_s)}: {why_unseen(sight)}."
        return _finding(search, outcome, text, end_s)
    first, last = (search.distance_at(t_s) for t_s in sight.seen_s[[0, -1]].tolist())
    if outcome == "seen_and_left":
        text = f"Seen and left: the goal was last in view{at(search, last.t_s)}"
        return _finding(search, outcome, f"{text}, {metres(search, last.metres)} away.", last.t_s)
    seen = f"the goal was first in view{at(search, first.t_s)}, {metres(search, first.metres)} away"
    if outcome == "seen":
        return _finding(search, outcome, sentence(seen), first.t_s)
    if outcome == "seen_but_not_approached":
        return _finding(search, outcome, f"Seen but not approached: {seen}.", first.t_s)
    nearest = search.nearest(first.t_s) or first
    text = f"Approached and missed: {seen}, and its nearest after that was"
    return _finding(search, outcome, f"{text} {metres_at(search, nearest)}.", nearest.t_s)


def _finding(search: Search, kind: str, text: str, t_s: float) -> Finding:
    return Finding(kind, text, search.episode.step_at(t_s), t_s)
