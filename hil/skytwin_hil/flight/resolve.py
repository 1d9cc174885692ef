"""From what a user asks for to the flights that it means. Nothing flies here."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path
from typing import Any

from skytwin_core.utils.errors import SkyTwinError
from skytwin_hil.flight.episode_setup import TASK_KINDS, EpisodeSetup, briefing_for, generated_task
from skytwin_hil.flight.flight import Flight
from skytwin_hil.flight.options import branch_interface
from skytwin_hil.interfaces import huge_bench_frame
from skytwin_hil.policies import default_interface
from skytwin_hil.vehicles.offboard.operator import Operator
from skytwin_replay.episode.config import ComponentConfig, FlightSpec, Parent
from skytwin_replay.episode.conventions.aerialdojo import family_of
from skytwin_replay.episode.episode import Episode
from skytwin_replay.episode.scene_resolver import SceneResolver
from skytwin_replay.readers.base import LoadOptions, Skipped, Source
from skytwin_replay.runs.addresses import source_at, sources_at, split_address
from skytwin_scene.render import Renderers, renderer_for
from skytwin_scene.scene import Scene


def file_stem(name: str) -> str:
    return re.sub(r"[^\w.-]+", "-", name).strip(".-")[:80] or "episode"


@dataclass(frozen=True, eq=False)
class Plan:
    name: str
    """For its file."""
    spec: FlightSpec
    scene: Scene
    briefing: EpisodeSetup
    operator: Operator | None = None

    def flight(self, out: Path | None) -> Flight:
        path = out and out / f"{file_stem(self.name)}.mcap"
        return Flight(self.spec, path, scene=self.scene, task=self.briefing, operator=self.operator)


@dataclass(frozen=True, eq=False)
class Request:
    """A spec whose scene, task and interface may still be open."""

    spec: FlightSpec
    """Its `scene` and `interface` are not read. A branch's `task` may be empty."""
    scenes: SceneResolver
    interface: ComponentConfig | None = None
    renderers: Renderers = renderer_for
    """For the picture of a generated goal."""

    def plans(self, limit: int | None = None) -> Iterator[Plan | Skipped]:
        """Episodes are read one at a time, as their turn comes."""
        if self._generates() or self.spec.parent:
            if limit not in (None, 1):
                raise SkyTwinError(
                    "--limit picks from the episodes at a path, and this is a single flight. "
                    "Leave it out; another --seed draws another task."
                )
            yield self.plan()
            return
        sources, skipped = sources_at(self.spec.task, self._load_options)
        yield from skipped if limit is None else ()
        for address, source in islice(sources.items(), limit):
            try:
                yield self.again(address, source)
            except SkyTwinError as error:
                yield Skipped(source.path, str(error))

    def plan_for(self, operator: Operator) -> Plan:
        """A real aircraft flies one episode, from its beginning."""
        if self.spec.parent:
            raise SkyTwinError("--from is for simulated vehicles: a real take-off is recorded.")
        return replace(self.plan(), operator=operator)

    def plan(self) -> Plan:
        """The one flight that is meant."""
        generates = self._generates()
        if self.spec.parent:
            return self._branch(self.spec.parent)
        if not generates:
            return self.again(*source_at(self.spec.task, self._load_options))
        scene = self.scenes.find(None, None)
        if scene is None:
            raise SkyTwinError(f"Say where to fly {self.spec.task}, as in --scene demo.")
        spec = replace(self.spec, scene=scene.source, interface=self._interface())
        briefing = EpisodeSetup.of(generated_task(spec, scene, self.renderers))
        return Plan(f"{spec.task}-{spec.seed}", spec, scene, briefing)

    def again(self, address: str, source: Source) -> Plan:
        """The task of an episode that has been found already."""
        episode = source.read()
        spec = replace(self.spec, task=address, interface=self._interface())
        is_number = source.name.isdecimal()
        return self._plan(f"{episode.task.kind}-" * is_number + source.name, spec, episode)

    @property
    def _load_options(self) -> LoadOptions:
        return LoadOptions(stages=self.spec.stages, tasks=self.spec.tasks)

    def _interface(self) -> ComponentConfig:
        return self.interface or default_interface(self.spec.policy)

    def _generates(self) -> bool:
        task = self.spec.task
        if task in TASK_KINDS:
            return True
        if not (split_address(task)[0].exists() if task else self.spec.parent):
            raise SkyTwinError(
                f"`{task}` is neither a task nor a path. Choose from: {', '.join(TASK_KINDS)}; "
                "or give episodes whose tasks are to be flown again."
            )
        if self.spec.target is not None or self.spec.length is not None:
            raise SkyTwinError("--target and --length are for a generated task. Leave them out.")
        return False

    def _branch(self, parent: Parent) -> Plan:
        address, source = source_at(parent.path, self._load_options)
        episode = source.read()
        spec = replace(
            self.spec,
            task=self.spec.task or address,
            interface=self.interface or branch_interface(episode, self.spec.policy),
            parent=Parent(address, parent.step),
        )
        if rules := episode.metadata.own_rules:
            spec = replace(spec, rules=rules, body_radius_m=rules.body_radius_m)
        return self._plan(f"{source.name}-from-{parent.step}", spec, episode)

    def _plan(self, name: str, spec: FlightSpec, episode: Episode) -> Plan:
        scene = self.scenes.find(episode.scene, episode.scene_source)
        if scene is None:
            raise SkyTwinError(
                f"{episode.path}: its scene, {episode.scene or 'which it does not name'}, is not "
                "at hand. Pass --scene or --scenes."
            )
        if _are_different_maps(episode.scene, scene.name):
            raise SkyTwinError(
                f"{episode.path}: its task is set in {episode.scene}, not in {scene.name}. "
                "Pass that scene, or --scenes."
            )
        settings = _settings_from(episode, spec.interface.kind) | spec.interface.settings
        spec = replace(
            spec, scene=scene.source, interface=ComponentConfig(spec.interface.kind, settings)
        )
        return Plan(name, spec, scene, briefing_for(spec, scene, episode))


def _are_different_maps(first: str | None, second: str) -> bool:
    """Only the benchmarks' names are telling: a user's copy of a map may be called anything."""
    names = (first, second)
    return first != second and all(n in huge_bench_frame.SCENES or family_of(n) for n in names)


def _settings_from(episode: Episode, interface_kind: str) -> dict[str, Any]:
    """What a benchmark's episode settles for that benchmark's interface."""
    settings: dict[str, Any] = {}
    if interface_kind == "huge-bench":
        if episode.scene in huge_bench_frame.SCENES:
            settings["state_offset_m"] = [0.0, 0.0, 0.0]
        elif "state_offset_m" in episode.settings:
            settings["state_offset_m"] = episode.settings["state_offset_m"]
        if str(episode.settings.get("obstacle_angle_mode")).lower() == "phi":
            settings["obstacle_angle_mode"] = "phi"
    if interface_kind == "aerialdojo" and "task_fields" in episode.settings:
        settings["task_fields"] = episode.settings["task_fields"]
    return settings
