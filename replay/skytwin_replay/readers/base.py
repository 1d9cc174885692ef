"""What a reader is, what it is given, and what it finds."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from pathlib import Path
from typing import TYPE_CHECKING

from skytwin_core.utils.columns import Column, Labels, Table
from skytwin_replay.analysis.logs.registration import Placement
from skytwin_replay.analysis.result import Result, content_key
from skytwin_replay.episode.episode import Episode
from skytwin_replay.episode.scene_resolver import SceneResolver
from skytwin_replay.episode.scoring_config import OwnRules, RuleChoice, ScoringConfig
from skytwin_replay.readers.index.file import IndexHeader
from skytwin_replay.readers.index.parsed import ParsedIndex
from skytwin_replay.readers.index.scenes import IndexedScene

if TYPE_CHECKING:
    from skytwin_replay.episode.mcap.reader import IncrementalReader


@dataclass(frozen=True, eq=False)
class LoadOptions:
    """How to read episodes and score them. Every reader receives it."""

    scenes: SceneResolver = field(default_factory=SceneResolver)
    stages: Path | None = None
    """HUGE-Bench's folder of stage annotations."""
    tasks: Path | None = None
    """The root of the AerialDojo dataset."""
    rules: RuleChoice = field(default_factory=OwnRules)
    placement: Placement = field(default_factory=Placement)
    """Where flight logs lie in the scene."""
    reference: Episode | None = None
    """An episode with no task is scored against this one's task, or else against its path."""
    reference_files: tuple[Path, ...] = ()
    camera_pitch_deg: float | None = None
    """The pitch of the camera that is rendered for a flight log."""
    msg_files: tuple[Path, ...] = ()
    """The `.msg` files that define the messages of bags which store no definitions."""
    unfinished_files: dict[Path, "IncrementalReader"] = field(default_factory=dict, repr=False)
    """The files that were unfinished when last read. Reading one again parses only what is new."""
    indexes: dict[Path, ParsedIndex] = field(default_factory=dict, repr=False)
    """The same for every index that was read."""

    @property
    def cache_key(self) -> object:
        """The options that results depend on. The reference's files are checked separately."""
        reference = self.reference and (content_key(self.reference), self.reference.task.key)
        return self.scenes.key, self.stages, self.tasks, self.rules, self.placement, reference

    @property
    def keeps_scene_and_task(self) -> bool:
        """Whether each episode is scored where it was flown, against its own task."""
        return not (self.scenes.were_given or self.placement.is_given or self.reference)


@dataclass(frozen=True, slots=True)
class IndexedEpisode:
    """What a run's index holds of an episode."""

    read_result: Callable[[], Result]
    header: IndexHeader
    scenes: tuple[IndexedScene, ...]
    """The run's scenes that have the same name as the episode's scene. There is usually one."""
    size_bytes: float
    """The size of the episode's file when it was scored, or NaN."""


@dataclass(frozen=True, slots=True)
class Source:
    """An episode that has been found but not yet read."""

    path: Path
    """Its file or folder."""
    name: str
    """A short name, unique among the episodes at that path."""
    files: tuple[Path, ...]
    """Every file that it is read from. Cached results last until one changes."""
    read: Callable[[], Episode]
    scene: str | None = None
    """Its scene's name, if that is known without reading the episode."""
    indexed: IndexedEpisode | None = None
    own_rules: ScoringConfig | None = None
    """The rules of its suite, once an index or the episode itself has been read."""

    def is_named(self, name: str | None) -> bool:
        """Return whether the `NAME` of `PATH#NAME` matches. It may hold wildcards, or be None."""
        return name is None or name == self.name or fnmatchcase(self.name, name)


@dataclass(frozen=True)
class Skipped:
    """A file or folder that could not be read, with the reason."""

    path: Path
    reason: str


class SourceTable(Table[Source]):
    """Sources. Those of an index are made when they are asked for."""

    own_rules = Column[Labels[ScoringConfig | None]]()

    @staticmethod
    def of(sources: Sequence[Source]) -> "SourceTable":
        if isinstance(sources, SourceTable):
            return sources
        return SourceTable.holding(sources, {"own_rules": Labels.of(s.own_rules for s in sources)})


@dataclass(frozen=True, kw_only=True)
class Reader:
    """A format whose files hold episodes: flights with their tasks."""

    description: str
    """What it reads, in the plural, as in "LeRobot datasets"."""
    find: Callable[[Sequence[Path], LoadOptions], Iterable[Source | Skipped]]
    """Picks its own episodes out of all the files, and reads as little as it can."""
