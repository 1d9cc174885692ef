"""Digests of everything that decides a run's results, so that no change is mixed into a run."""

import json
import os
import re
from collections.abc import Callable
from dataclasses import dataclass
from importlib.metadata import packages_distributions, version
from pathlib import Path

from skytwin_core.utils.errors import SkyTwinError
from skytwin_core.utils.redaction import without_literal_secrets
from skytwin_core.utils.registry import SCORING_GROUPS, installed_entries, plugin_digests
from skytwin_core.utils.validation import plain
from skytwin_eval.suites.resume.digests import code_digest, digest_of, files_digest, scene_digest
from skytwin_eval.suites.resume.file_kinds import content_digest, is_weights
from skytwin_eval.suites.resume.policy_files import PolicyFiles, files_of
from skytwin_eval.suites.suite import Suite
from skytwin_eval.suites.variants import NamedComponent
from skytwin_hil.policies.secrets import ordinary_variables, variables_in
from skytwin_hil.sim.settings import PROGRAM
from skytwin_hil.vehicles import VEHICLES
from skytwin_replay.episode.config import ComponentConfig
from skytwin_scene.load import open_scene

_REMOTE = ("openpi", "openai")
_POLICY = "the policy "
_VEHICLE = "the settings, parameters, faults or latency of the vehicle "
_BUILD = "the autopilot or files of the vehicle "
_FILE_OF_POLICY = re.compile(rf"{_POLICY}(\S+): (.*)", re.DOTALL)


@dataclass(frozen=True)
class PinnedFiles:
    """Files with their digests from when the run began. A worker that finds others will not fly."""

    paths: tuple[Path, ...]
    digests: tuple[str, ...]

    @staticmethod
    def of(*paths: Path) -> "PinnedFiles":
        return PinnedFiles(paths, tuple(files_digest([path]) for path in paths))

    def without(self, is_left_out: Callable[[Path], bool]) -> "PinnedFiles":
        kept = [n for n, path in enumerate(self.paths) if path.is_dir() or not is_left_out(path)]
        return PinnedFiles(tuple(self.paths[n] for n in kept), tuple(self.digests[n] for n in kept))

    def check(self) -> None:
        """Raise an error if a file has changed."""
        for path, digest in zip(self.paths, self.digests, strict=True):
            if files_digest([path]) != digest:
                raise SkyTwinError(f"{path} is not as it was when this run began. Put it back.")


@dataclass(frozen=True)
class SuiteFingerprint:
    """The digests of a suite's code, tasks, scenes, policies and vehicles."""

    digests: dict[str, str]
    """Each part's digest, by a name such as `the policy mine` or `the policy mine: net.py`."""
    unlabelled: tuple[str, ...]
    """The suite's keys of the policies and vehicles that have no label and cannot be digested."""
    scenes: dict[str, str]
    policies: dict[str, PinnedFiles]
    vehicles: dict[str, PinnedFiles]
    files: dict[str, PolicyFiles]
    """The files that each policy's settings name."""
    folder: Path
    """The suite's folder. The paths in the digests' names are relative to it."""
    plugins: dict[str, str]
    """The version and digest of each plugin that the results depend on."""


def parts_of(policy: str, vehicle: str, faults: str | None) -> tuple[str, str, str]:
    """Return the names of the digests of a variant's settings."""
    with_faults = f"{vehicle} with {faults}" if faults else vehicle
    return _POLICY + policy, _VEHICLE + with_faults, _BUILD + vehicle


def is_shared(part: str) -> bool:
    """Return whether a digest concerns every variant."""
    return not part.startswith((_POLICY, _VEHICLE, _BUILD))


def policy_of(part: str) -> tuple[str, str] | None:
    """Return the policy and the path, if a digest is that of a policy's file."""
    found = _FILE_OF_POLICY.fullmatch(part)
    return (found[1], found[2]) if found else None


def fingerprint_of(suite: Suite, out: Path | None = None) -> SuiteFingerprint:
    """Return the suite's fingerprint. The run's own folder, `out`, is not part of it."""
    file, variants = suite.file, suite.variants
    sources = dict.fromkeys(task.scene for task in suite.tasks)
    scenes = {source: scene_digest(open_scene(source)) for source in sources}
    policies = {variant.policy.name: variant.policy for variant in variants}
    vehicles = {variant.vehicle.name: variant.vehicle for variant in variants}
    files = {name: files_of(each, suite.path, out) for name, each in policies.items()}
    policy_pins = {
        name: PinnedFiles.of(*each.whole, *each.own, *filter(is_weights, each.named))
        for name, each in files.items()
    }
    builds = {
        name: autopilot.build_files(each.part.settings[autopilot.setting])
        for name, each in vehicles.items()
        if (autopilot := VEHICLES[each.part.kind].autopilot)
    }
    vehicle_pins = {
        n: PinnedFiles.of(*v.depends_on, *builds.get(n, ())) for n, v in vehicles.items()
    }
    timeouts_s = file.policy_timeout_s, file.warm_up_timeout_s
    limits = plain(file.rules), file.frames, file.lod_px, timeouts_s
    local, folder = _without_folder_of(suite.path), suite.path.absolute().parent.resolve()
    digests = {
        "SkyTwin": code_digest(),
        "the tasks": digest_of([digest_of(local(task)) for task in suite.tasks]),
        "the rules, frames, lod_px or policy's timeouts": digest_of(limits),
    }
    digests |= {f"the scene {local(source)}": digest for source, digest in scenes.items()}
    plugins = _plugins_of(suite)
    digests |= {f"the plugin {package}": digest for package, digest in plugins.items()}
    for name, policy in policies.items():
        facts = local(_as_text(policy)), _values_of(policy.part), _package_versions(policy.part)
        digests[_POLICY + name] = digest_of(facts)
        own = {path: content_digest(path) for path in (*files[name].own, *files[name].named)}
        own |= {path: files_digest([path]) for path in files[name].whole}
        digests |= {f"{_POLICY}{name}: {local(path)}": digest for path, digest in own.items()}
    digests |= vehicle_digests(suite, vehicle_pins)
    hidden = [(f"policies.{n}", p) for n, p in policies.items() if _cannot_be_digested(p.part)]
    hidden += [(f"vehicles.{n}", vehicles[n]) for n, files in builds.items() if not files]
    unlabelled = tuple(key for key, component in hidden if component.label is None)
    return SuiteFingerprint(
        digests, unlabelled, scenes, policy_pins, vehicle_pins, files, folder, plugins
    )


def vehicle_digests(suite: Suite, pins: dict[str, PinnedFiles]) -> dict[str, str]:
    """Return the digests of each variant's vehicle, with its faults and its files."""
    local, digests = _without_folder_of(suite.path), {}
    for variant in suite.variants:
        name = variant.vehicle.name
        _, settings, build = parts_of(variant.policy.name, name, suite.faults_of(variant))
        digests[settings] = digest_of((local(_as_text(variant.vehicle)), variant.latency_s))
        if pins[name].paths:
            digests[build] = digest_of(pins[name].digests)
    return digests


def _plugins_of(suite: Suite) -> dict[str, str]:
    """Return the digests of the plugins that read or score, and of those that the suite flies."""
    flown = {
        (group, part.kind)
        for variant in suite.variants
        for group, part in (
            ("policies", variant.policy.part),
            ("interfaces", variant.policy.interface),
            ("vehicles", variant.vehicle.part),
        )
        if part
    }
    digests = plugin_digests()
    return {
        entry.package: digests[entry.package]
        for entry in installed_entries()
        if entry.group in ("readers", *SCORING_GROUPS) or (entry.group, entry.name) in flown
    }


def _without_folder_of(suite: Path) -> Callable[[object], str]:
    """Return a function that strips the suite's folder from text, so that a suite can be moved."""
    folder = suite.absolute().parent
    given, real = f"{folder}{os.sep}", f"{folder.resolve()}{os.sep}"
    return lambda value: str(value).replace(given, "").replace(real, "")


def _as_text(component: NamedComponent) -> str:
    return json.dumps(without_literal_secrets(plain(component)), sort_keys=True, ensure_ascii=False)


def _cannot_be_digested(policy: ComponentConfig) -> bool:
    """Return whether a policy is a program or behind a server, or reads the environment.

    Such a variable may be a secret, and not even a digest of a secret is kept.
    """
    is_program = policy.kind == PROGRAM and "run" in policy.settings
    return is_program or policy.kind in _REMOTE or any(variables_in(policy.settings))


def _values_of(policy: ComponentConfig) -> dict[str, str]:
    """Return the values that a policy takes from the environment, except secrets and paths."""
    values = ordinary_variables(policy.settings).items()
    return {name: v for name, v in values if "/" not in v and not os.path.exists(v)}  # noqa: PTH110


def _package_versions(policy: ComponentConfig) -> list[str]:
    """Return the versions of the packages that provide a policy, if it was installed."""
    source = str(policy.settings.get("object", "")).rpartition(":")[0]
    if not source or source.lower().endswith(".py"):
        return []
    return [version(name) for name in packages_distributions().get(source.partition(".")[0], [])]
