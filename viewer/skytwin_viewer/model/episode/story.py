"""The words that every view puts beside a verdict: the flight's story, and a few tags."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from skytwin_replay.analysis.result import Result
from skytwin_replay.analysis.verdict import StageResult
from skytwin_replay.runs.summary import layer_of, official_misleads

Status = Literal["passed", "failed", "not_reached", "other_way"]

STATUS_SIGNS: dict[Status, str] = {
    "passed": "✓",
    "failed": "✕",
    "not_reached": "–",
    "other_way": "≈",
}
STATUS_MEANINGS: dict[Status, str] = {
    "passed": "Kept to the reference",
    "failed": "Did not keep to the reference",
    "not_reached": "Did not get this far along the reference",
    "other_way": "Left the reference, which this task allows",
}
NO_VERDICT = "No verdict: this flight has not ended, or its file was cut off."
_WORDS_A_SECOND, _LONGEST_READING_S = 6.0, 12.0


@dataclass(frozen=True)
class StoryLine:
    """One line of a story. Only a line that is about a stage has more than its text."""

    text: str
    stage: str = ""
    status: Status | None = None
    reason: str = ""
    """How the stage compares with the reference, where `text` says something else."""
    start_s: float | None = None


@dataclass(frozen=True)
class Tag:
    """A few words that qualify a verdict."""

    text: str
    tone: Literal["quiet", "good", "warn"] = "quiet"


def story_of(result: Result) -> list[StoryLine]:
    """Return what a finished flight did. A stage with no line of its own gives its reason."""
    if result.diagnosis is None:
        return []
    story, stages = result.diagnosis.story, result.stages
    if len(story) == len(stages):
        return [_stage_line(result, *pair) for pair in zip(stages, story, strict=True)]
    return [*map(StoryLine, story), *(_stage_line(result, s, s.reason) for s in stages)]


def told_story(result: Result) -> list[StoryLine]:
    """Return the story's own lines, for a film or a presentation, which has no time for more."""
    return story_of(result)[: len(result.diagnosis.story)] if result.diagnosis else []


def key_to(lines: Sequence[StoryLine]) -> str:
    """Return what the signs mean, where one might be taken for a verdict on its sentence."""
    statuses = {line.status for line in lines}
    if "other_way" in statuses:
        return "≈ by another way"
    return "× off the reference" if "failed" in statuses else ""


def reading_time_s(result: Result) -> float:
    """Return how long an audience is given to read the story."""
    words = sum(len(line.text.split()) for line in told_story(result))
    return min(words / _WORDS_A_SECOND, _LONGEST_READING_S)


def status_of(result: Result, stage: StageResult) -> Status:
    """Return a stage's status. Leaving the reference is no failure in a flight with no fault."""
    is_faultless = result.diagnosis is not None and result.diagnosis.cause == "none"
    return "other_way" if is_faultless and stage.status != "passed" else stage.status


def tags_of(result: Result) -> list[Tag]:
    """Return the layer at fault, and whatever else the verdict's sign would leave unsaid."""
    tags = []
    if layer := layer_of(result):
        tags.append(Tag(f"layer: {layer}"))
    if any(status_of(result, stage) == "other_way" for stage in result.stages):
        tags.append(Tag("by another way", "good"))
    elif result.success is False and result.metrics.get("task_done"):
        tags.append(Tag("task done", "good"))
    if official_misleads(result):
        tags.append(Tag("official scores mislead", "warn"))
    return tags


def _stage_line(result: Result, stage: StageResult, text: str) -> StoryLine:
    reason = stage.reason if stage.span_s and text != stage.reason else ""
    start_s = stage.span_s[0] if stage.span_s else None
    return StoryLine(text, stage.name, status_of(result, stage), reason, start_s)
