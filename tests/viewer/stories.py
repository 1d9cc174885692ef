"""Runs with a made-up story, place and patterns, so that views are tested apart from diagnosis."""

from dataclasses import replace
from unittest import mock

from skytwin_replay.runs.patterns import Pattern
from skytwin_viewer.model.entries import Entry
from skytwin_viewer.model.episode.view import EpisodeView

STORY = ("Turned to the east.", "Flew 14 m north of its line.", "Came down by the shed.")
"""A line for each stage of the sample landing."""
FAR_PLACE_M = (60.0, -70.0, 4.0)
"""Well outside what the sample flights alone would frame."""


def retold(run, **fields):
    """Return the run with these fields set in every diagnosis."""
    results = (replace(r, diagnosis=replace(r.diagnosis, **fields)) for r in run.results)
    return replace(run, results=tuple(results))


def with_results(run, **fields):
    return replace(run, results=tuple(replace(result, **fields) for result in run.results))


def astray(run, place="shed", story=STORY):
    return retold(run, place=place, place_m=FAR_PLACE_M, story=story)


def view_in(run, index=0):
    return EpisodeView.of(Entry(str(index), "", run, index))


def stub_patterns(monkeypatch, text):
    """Give every run that has failures one pattern, with their number. Return the stand-in."""

    def find(results):
        failed = sum(result.success is False for result in results)
        return (Pattern("stage", f"{text} {failed} fail.", failed, len(results)),) if failed else ()

    finder = mock.Mock(side_effect=find)
    for module in "skytwin_replay.runs.summary", "skytwin_viewer.model.patterns":
        monkeypatch.setattr(f"{module}.patterns_of", finder)
    return finder
