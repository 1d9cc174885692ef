"""Synthetic flights as an autopilot would make them: a point mass, steered by its own estimate."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from skytwin_replay.episode.episode import Episode, Event
from skytwin_replay.episode.task import Task
from skytwin_replay.episode.trajectory import Trajectory
from tests.support.flights.faults import rows_of

TICK_S = 0.05
STEP_S = 0.4
START_S = 10.0
"""Of step 0. Before it the vehicle climbs from the ground, and after the end it lands."""
RESPONSE_S = 0.3
SETTINGS = {"spec": {"vehicle": {"kind": "px4", "settings": {}}}}


def nothing(t_s):
    return np.zeros(3)


def from_then(start_s, by, growing=False):
    """An offset that appears at a time, or grows by that much each second."""
    return lambda t_s: np.multiply(by, (t_s >= start_s) * (t_s - start_s if growing else 1))


def linked_flight(
    route,
    asked=None,
    *,
    outage_s=(0, 0),
    error_m=nothing,
    push_m_s=nothing,
    ceiling_m=np.inf,
    delay_s=0.0,
    reset_s=None,
    events=(),
):
    """In an outage, no setpoint arrives and no telemetry does. It is reported when it is over."""
    asked = rows_of(route) if asked is None else asked
    step_t_s = START_S + STEP_S * np.arange(len(asked))
    end_s = step_t_s[-1] + 2
    t_s = np.arange(round((end_s + 5) / TICK_S)) * TICK_S
    grounded = [1, 1, 0, 1]
    plan = np.vstack([asked[0] * grounded, asked[0], asked, asked[-1], asked[-1] * grounded])
    plan[:, 3] = np.unwrap(plan[:, 3])
    plan_s = [0, START_S - 3, *step_t_s, end_s, end_s + 3]
    sent = np.column_stack([np.interp(t_s, plan_s, column) for column in plan.T])
    over = sent[:, 2] > ceiling_m
    sent[over, 2] = ceiling_m

    true, heard = np.empty_like(sent), np.empty_like(sent)
    pose = sent[0].copy()
    for row, now_s in enumerate(t_s):
        believed = pose + np.append(error_m(now_s), 0)
        if not outage_s[0] < now_s < outage_s[1]:
            target, report = sent[row], believed
        true[row], heard[row] = pose, report
        pose = pose + TICK_S * ((target - believed) / RESPONSE_S + np.append(push_m_s(now_s), 0))
    heard = heard[np.maximum(np.arange(len(t_s)) - round(delay_s / TICK_S), 0)]

    events = list(events)
    if outage_s[1]:
        text = f"Nothing was heard for {outage_s[1] - outage_s[0]:.1f} s."
        events.append(Event(outage_s[1], "link_gap", text, "link"))
    if over.any():
        events.append(Event(max(t_s[over][0], START_S), "limited", "The ceiling."))
    resets = np.zeros(len(t_s), dtype=bool)
    if reset_s is not None:
        resets[np.argmax(t_s >= reset_s)] = True
        events.append(Event(reset_s, "reset"))
    return Episode(
        Path("synthetic"),
        Task(route=route),
        true=_track(t_s, true),
        estimated=replace(_track(t_s, heard), resets=resets),
        commanded=_track(step_t_s, asked),
        sent=_track(t_s, sent),
        scored_span_s=(START_S, end_s),
        step_t_s=step_t_s,
        events=tuple(sorted(events, key=lambda event: event.t_s)),
        ending="budget",
        settings=SETTINGS,
    )


def cut_before_step_0(episode, t_s, ending, text="", layer=None):
    """As its file would read, had it ended in the take-off."""
    tracks = {name: getattr(episode, name) for name in ("true", "estimated", "sent")}
    return replace(
        episode,
        **{name: track[track.t_s <= t_s] for name, track in tracks.items()},
        commanded=None,
        step_t_s=None,
        scored_span_s=(-np.inf, t_s),
        events=(Event(t_s, ending, text, layer),) if ending else (),
        ending=ending,
        finished=ending is not None,
    )


def _track(t_s, rows):
    return Trajectory.level(t_s, rows[:, :3], rows[:, 3])
