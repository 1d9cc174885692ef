"""Runs with a made-up story, place and patterns, so that views are tested apart from diagnosis."""

from dataclasses import replace

from skytwin_replay import summary
from skytwin_replay.patterns import Pattern
from skytwin_viewer.library import Entry
from skytwin_viewer.shown import Shown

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


def shown_in(run, index=0):
    return Shown.of(Entry(str(index), "", run, index))


def patterned(text):
    """Return a stand-in for `summarise` that finds one pattern, with the number of failures."""

    def summarise(results):
        found = summary.summarise(results)
        pattern = Pattern("stage", f"{text} {found.failed} fail.", found.failed, found.episodes)
        return replace(found, patterns=(pattern,) if found.failed else ())

    return summarise
