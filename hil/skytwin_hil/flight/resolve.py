"""Resolving what a user asks for into complete flight configurations. Nothing flies here."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, fields, replace
from itertools import islice
from pathlib import Path
from typing import Any

from skytwin_core.utils.errors import SkyTwinError
from skytwin_hil.flight.branch import BranchPrefix
from skytwin_hil.flight.episode_setup import EpisodeSetup, generated_task
from skytwin_hil.flight.flight import Flight
from skytwin_hil.flight.options import branch_interface
from skytwin_hil.interfaces import huge_bench_frame
from skytwin_hil.policies import default_interface
from skytwin_hil.vehicles.offboard.operator import Operator
from skytwin_replay.episode.config import ComponentConfig, FlightOptions, FlightSpec, Parent
from skytwin_replay.episode.conventions.aerialdojo import family_of
from skytwin_replay.episode.episode import Episode
from skytwin_replay.episode.scene_resolver import SceneResolver
from skytwin_replay.episode.task_kinds import TASKS
from skytwin_replay.readers.base import LoadOptions, Skipped, Source
from skytwin_replay.runs.addresses import source_at, sources_at, split_address
from skytwin_scene.render import Renderers, renderer_for
from skytwin_scene.scene import Scene


def file_stem(name: str) -> str:
    """Return the name in a form that is safe as a file's name."""
    return re.sub(r"[^\w.-]+", "-", name).strip(".-")[:80] or "episode"


@dataclass(frozen=True, eq=False)
class ResolvedFlight:
    """A flight's complete configuration, with its scene opened and its task found."""

    name: str
    """The name of its episode file."""
    spec: FlightSpec
    scene: Scene
    setup: EpisodeSetup
    operator: Operator | None = None

    def flight(self, out: Path | None) -> Flight:
        """Return a new flight that records into the folder `out`, if there is one."""
        path = out and out / f"{file_stem(self.name)}.mcap"
        return Flight(self.spec, path, scene=self.scene, task=self.setup, operator=self.operator)


@dataclass(frozen=True, eq=False)
class FlightRequest:
    """What a user asks to fly. Resolving it chooses whatever the user has left open."""

    task: str
    """A kind of task, or the address of episodes. If it is empty, a branch keeps its parent's."""
    scenes: SceneResolver
    options: FlightOptions
    interface: ComponentConfig | None = None
    """By default, the one that suits the policy, or that a branch's parent used."""
    operator: Operator | None = None
    """The person who is responsible for a real aircraft."""
    renderers: Renderers = renderer_for
    """They draw the picture of a generated goal."""

    def resolve(self) -> ResolvedFlight:
        """Return the one flight that the request means."""
        parent = self.options.parent
        if parent and self.operator:
            raise SkyTwinError("--from is for simulated vehicles: a real take-off is recorded.")
        is_generated = self._is_generated()
        if parent:
            return self._resolve_branch(parent)
        if not is_generated:
            return self.resolve_episode(*source_at(self.task, self._load_options))
        scene = self.scenes.find(None, None)
        if scene is None:
            raise SkyTwinError(f"Say where to fly {self.task}, as in --scene demo.")
        spec = _spec(scene, self.task, self.chosen_interface(), self.options)
        setup = self._setup(spec, scene)
        return ResolvedFlight(f"{spec.task}-{spec.seed}", spec, scene, setup, self.operator)

    def resolve_all(self, limit: int | None = None) -> Iterable[ResolvedFlight | Skipped]:
        """Return a flight for each episode that the request names. A real aircraft flies one."""
        return [self.resolve()] if self.operator else self._resolve_lazily(limit)

    def resolve_episode(self, address: str, source: Source) -> ResolvedFlight:
        """Return the flight that repeats the task of an episode which has already been found."""
        episode = source.read()
        interface = with_settings_of(episode, self.chosen_interface())
        scene = self._scene_of(episode)
        spec = _spec(scene, address, interface, self._options_for(episode))
        name = f"{episode.task.kind}-{source.name}" if source.name.isdecimal() else source.name
        setup = EpisodeSetup.of_episode(episode, scene)
        return ResolvedFlight(name, spec, scene, setup, self.operator)

    def chosen_interface(self) -> ComponentConfig:
        """Return the interface that was asked for, or else the one that suits the policy."""
        return self.interface or default_interface(self.options.policy)

    def _resolve_lazily(self, limit: int | None) -> Iterator[ResolvedFlight | Skipped]:
        """Yield the flights, and read each episode only when its turn comes."""
        if self._is_generated() or self.options.parent:
            if limit not in (None, 1):
                raise SkyTwinError(
                    "--limit picks from the episodes at a path, and this is a single flight. "
                    "Leave it out; another --seed draws another task."
                )
            yield self.resolve()
            return
        sources, skipped = sources_at(self.task, self._load_options)
        yield from skipped if limit is None else ()
        for address, source in islice(sources.items(), limit):
            try:
                yield self.resolve_episode(address, source)
            except SkyTwinError as error:
                yield Skipped(source.path, str(error))

    def _resolve_branch(self, parent: Parent) -> ResolvedFlight:
        address, source = source_at(parent.path, self._load_options)
        episode = source.read()
        options = replace(self._options_for(episode), parent=Parent(address, parent.step))
        options = _with_latency_of(episode, options)
        interface = self.interface or branch_interface(episode, options.policy)
        scene = self._scene_of(episode)
        spec = _spec(scene, self.task or address, with_settings_of(episode, interface), options)
        prefix = BranchPrefix.of(episode, parent.step)
        if spec.task == address:
            setup = replace(
                EpisodeSetup.of_episode(episode, scene), original=episode, prefix=prefix
            )
        else:
            setup = self._setup(spec, scene).after(prefix)
        return ResolvedFlight(f"{source.name}-from-{parent.step}", spec, scene, setup)

    def _options_for(self, episode: Episode) -> FlightOptions:
        """Return the options, with the rules of the episode's suite unless they have their own."""
        rules = episode.metadata.own_rules
        if rules is None or self.options.rules is not None:
            return self.options
        # The radius also keeps a real aircraft clear of the mesh, so a file must not shrink it.
        least_m = self.options.body_radius_m if self.operator else 0.0
        return replace(self.options, rules=rules, body_radius_m=max(rules.body_radius_m, least_m))

    @property
    def _load_options(self) -> LoadOptions:
        return LoadOptions(stages=self.options.stages, tasks=self.options.tasks)

    def _is_generated(self) -> bool:
        """Return whether the task is to be generated. Raise if it cannot be read instead."""
        task, options = self.task, self.options
        if task in TASKS:
            return True
        if not (split_address(task)[0].exists() if task else options.parent):
            raise SkyTwinError(
                f"`{task}` is neither a task nor a path. Choose from: {', '.join(TASKS.names())}; "
                "or give a mission, or episodes whose tasks are to be flown again."
            )
        if options.target is not None or options.length is not None:
            raise SkyTwinError("--target and --length are for a generated task. Leave them out.")
        return False

    def _setup(self, spec: FlightSpec, scene: Scene) -> EpisodeSetup:
        if spec.task in TASKS:
            return EpisodeSetup.of(generated_task(spec, scene, self.renderers))
        return EpisodeSetup.of_episode(source_at(spec.task, self._load_options)[1].read(), scene)

    def _scene_of(self, episode: Episode) -> Scene:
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
        return scene


def _spec(
    scene: Scene, task: str, interface: ComponentConfig, options: FlightOptions
) -> FlightSpec:
    values = {field.name: getattr(options, field.name) for field in fields(FlightOptions)}
    return FlightSpec(scene.source, task, interface, **values)


def _with_latency_of(parent: Episode, options: FlightOptions) -> FlightOptions:
    """Return a branch's options, with its parent's latency if that is of the same policy."""
    theirs = parent.metadata.flown
    is_alike = theirs.policy == options.policy
    if options.latency_s is None and is_alike and options.vehicle.kind != "kinematic":
        return replace(options, latency_s=theirs.latency_s)
    return options


def with_settings_of(episode: Episode, interface: ComponentConfig) -> ComponentConfig:
    """Return the interface, with the episode's settings where the user has given none."""
    settings = _settings_from(episode, interface.kind) | interface.settings
    return ComponentConfig(interface.kind, settings)


def _are_different_maps(first: str | None, second: str) -> bool:
    """Return whether these are the names of two different maps of the benchmarks.

    Other names prove nothing: a user's copy of a map may be called anything.
    """
    names = (first, second)
    return first != second and all(n in huge_bench_frame.SCENES or family_of(n) for n in names)


def _settings_from(episode: Episode, interface_kind: str) -> dict[str, Any]:
    """Return the interface settings that a benchmark's episode implies."""
    settings: dict[str, Any] = {}
    if interface_kind == "huge-bench":
        if episode.scene in huge_bench_frame.SCENES:
            settings["state_offset_m"] = [0.0, 0.0, 0.0]
        elif "state_offset_m" in episode.settings:
            settings["state_offset_m"] = episode.settings["state_offset_m"]
        if episode.metadata.policy_angles == "phi":
            settings["obstacle_angle_mode"] = "phi"
    if interface_kind == "aerialdojo" and "task_fields" in episode.settings:
        settings["task_fields"] = episode.settings["task_fields"]
    return settings
