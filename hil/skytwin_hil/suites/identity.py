"""All that decides a run's results, by name, so that a changed part is never mixed into it."""

import json
import os
import sys
import sysconfig
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from importlib.metadata import packages_distributions, version
from pathlib import Path
from typing import Any

from skytwin_hil.addresses import split_address
from skytwin_hil.policies.environment import variables_in
from skytwin_hil.policies.loading import OUR_PACKAGES, load_module
from skytwin_hil.px4.launch import build_files, command_for
from skytwin_hil.spec import Part
from skytwin_hil.suites.digests import code_digest, digest_of, files_digest, scene_digest
from skytwin_hil.suites.suite import Suite
from skytwin_hil.suites.variants import Entrant
from skytwin_scene.errors import SkyTwinError
from skytwin_scene.opening import open_scene
from skytwin_scene.redaction import without_literal_secrets
from skytwin_scene.validation import plain

_REMOTE = ("openpi", "openai")


@dataclass(frozen=True)
class Pin:
    """Files as they were when the run began. A worker that finds others refuses to fly."""

    paths: tuple[Path, ...]
    digests: tuple[str, ...]

    @staticmethod
    def of(*paths: Path) -> "Pin":
        return Pin(paths, tuple(files_digest([path]) for path in paths))

    def check(self) -> None:
        for path, digest in zip(self.paths, self.digests, strict=True):
            if files_digest([path]) != digest:
                raise SkyTwinError(f"{path} is not as it was when this run began. Put it back.")


@dataclass(frozen=True)
class Identity:
    digests: dict[str, str]
    """By words that name the part, such as `the policy mine`."""
    unlabelled: tuple[str, ...]
    """The keys of what lies out of sight, and has no label to stand for it."""
    scenes: dict[str, str]
    policies: dict[str, Pin]
    vehicles: dict[str, Pin]


def identity_of(suite: Suite) -> Identity:
    file, variants = suite.file, suite.variants
    sources = dict.fromkeys(errand.scene for errand in suite.errands)
    scenes = {source: scene_digest(open_scene(source)) for source in sources}
    policies = {variant.policy.name: variant.policy for variant in variants}
    vehicles = {variant.vehicle.name: variant.vehicle for variant in variants}
    policy_pins = {name: Pin.of(*_policy_files(each)) for name, each in policies.items()}
    builds = {
        name: build_files(command_for(each.part.settings["px4"]))
        for name, each in vehicles.items()
        if each.part.kind == "px4"
    }
    vehicle_pins = {n: Pin.of(*v.depends_on, *builds.get(n, ())) for n, v in vehicles.items()}
    timeouts_s = file.policy_timeout_s, file.warm_up_timeout_s
    terms = plain(file.rules), file.frames, file.lod_px, timeouts_s
    local = _without_folder_of(suite.path)
    digests = {
        "SkyTwin": code_digest(),
        "the tasks": digest_of([digest_of(local(errand)) for errand in suite.errands]),
        "the rules, frames, lod_px or policy's timeouts": digest_of(terms),
    }
    digests |= {f"the scene {local(source)}": digest for source, digest in scenes.items()}
    for name, policy in policies.items():
        facts = local(_as_text(policy)), policy_pins[name].digests, _package_versions(policy.part)
        digests[f"the policy {name}"] = digest_of(facts)
    for name, pin in vehicle_pins.items():
        own = {v.faults: local(_as_text(v.vehicle)) for v in variants if v.vehicle.name == name}
        digests[f"the settings, parameters or faults of the vehicle {name}"] = digest_of(own)
        if pin.paths:
            digests[f"the PX4 build or files of the vehicle {name}"] = digest_of(pin.digests)
    hidden = [(f"policies.{n}", p) for n, p in policies.items() if _is_out_of_sight(p.part)]
    hidden += [(f"vehicles.{n}", vehicles[n]) for n, files in builds.items() if not files]
    unlabelled = tuple(key for key, entrant in hidden if entrant.label is None)
    return Identity(digests, unlabelled, scenes, policy_pins, vehicle_pins)


def _without_folder_of(suite: Path) -> Callable[[object], str]:
    """A suite stays the same when it is moved with its files, or reached by another way."""
    folder = suite.absolute().parent
    given, real = f"{folder}{os.sep}", f"{folder.resolve()}{os.sep}"
    return lambda value: str(value).replace(given, "").replace(real, "")


def _as_text(entrant: Entrant) -> str:
    return json.dumps(without_literal_secrets(plain(entrant)), sort_keys=True, ensure_ascii=False)


def _is_out_of_sight(policy: Part) -> bool:
    """What comes from the environment may be a secret, so not even its digest is kept."""
    return policy.kind in _REMOTE or any(variables_in(policy.settings))


def _policy_files(policy: Entrant) -> list[Path]:
    settings = policy.part.settings
    code = _own_modules(settings["object"]) if policy.part.kind == "python" else []
    episode = [split_address(settings["episode"])[0]] if "episode" in settings else []
    named = _files_named([settings, *map(os.environ.get, variables_in(settings))])
    return sorted({*policy.depends_on, *code, *episode, *named})


def _files_named(value: Any) -> Iterator[Path]:
    """Such as a checkpoint among the arguments. A folder might be where it writes its logs."""
    if isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _files_named(item)
    elif isinstance(value, str) and os.path.isfile(value):  # noqa: PTH113 (It may be no path.)
        yield Path(value).absolute()


def _own_modules(target: str) -> list[Path]:
    """The policy's module, and those imported from the folder that holds it or its package."""
    own = Path(load_module(target.rpartition(":")[0]).__file__ or "").resolve()
    root = own.parent
    while (root / "__init__.py").is_file() and root != root.parent:
        root = root.parent
    libraries = [Path(sysconfig.get_path(name)).resolve() for name in ("stdlib", "purelib")]
    imported = (
        Path(file).resolve()
        for name, module in list(sys.modules.items())
        if isinstance(file := getattr(module, "__dict__", {}).get("__file__"), str)
        and name.partition(".")[0] not in (*OUR_PACKAGES, "skytwin_viewer", "__main__")
    )
    near = [file for file in imported if file.is_relative_to(root) and file.is_file()]
    return [own, *(f for f in near if not any(map(f.is_relative_to, libraries)))]


def _package_versions(policy: Part) -> list[str]:
    """Of a policy that was installed."""
    source = str(policy.settings.get("object", "")).rpartition(":")[0]
    if not source or source.lower().endswith(".py"):
        return []
    return [version(name) for name in packages_distributions().get(source.partition(".")[0], [])]
