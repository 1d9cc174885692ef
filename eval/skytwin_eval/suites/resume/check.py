"""Deciding whether a suite may go on with an earlier run, and naming what has changed if not."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from skytwin_core.utils.errors import SkyTwinError
from skytwin_eval.suites.job import FileUse
from skytwin_eval.suites.resume.file_kinds import is_weights
from skytwin_eval.suites.resume.file_ledger import FileLedger
from skytwin_eval.suites.resume.fingerprint import SuiteFingerprint, is_shared, parts_of, policy_of
from skytwin_eval.suites.suite import Suite
from skytwin_eval.suites.variants import Variant

_MOST_NAMED = 8


@dataclass(frozen=True)
class EarlierVariant:
    """A variant as an earlier command recorded it in run.json."""

    name: str
    policy: str
    vehicle: str
    faults: str | None
    """None if it injected none."""

    @staticmethod
    def of(stored: Mapping[str, Any], settings: Mapping[str, Any]) -> "EarlierVariant":
        """Read one of the `variants` of a run.json, with that file's `settings`."""
        injected = settings["faults"].get(stored["faults"], {}).values()
        has_faults = stored.get("trial") or any(each is not None for each in injected)
        faults = stored["faults"] if has_faults else None
        return EarlierVariant(
            stored["name"], stored["policy"]["name"], stored["vehicle"]["name"], faults
        )

    def in_suite(self, suite: Suite) -> Variant | None:
        """Return the same variant in the suite as it is now, where its name may have grown."""
        same = [
            v
            for v in suite.variants
            if (v.policy.name, v.vehicle.name) == (self.policy, self.vehicle)
            and self.faults in (v.faults, None)
            and suite.faults_of(v) == self.faults
        ]
        words = set(self.name.split("+"))
        return max(same, key=lambda each: len(words & set(each.name.split("+"))), default=None)


def check_resumable(
    out: Path,
    suite: Suite,
    fingerprint: SuiteFingerprint,
    digests: Mapping[str, str],
    flown: Sequence[EarlierVariant],
    files: FileLedger,
) -> None:
    """Raise an error that names the changes, if anything that decided the results has changed.

    `digests` are those that the earlier run recorded.
    """
    changed = ["SkyTwin"]  # Another version's digests say nothing of the other parts.
    if digests.get("SkyTwin") == fingerprint.digests["SkyTwin"]:
        changed = _changes(suite, fingerprint, digests, flown, files)
    if changed:
        if len(changed) > _MOST_NAMED:
            changed[_MOST_NAMED:] = [f"and {len(changed) - _MOST_NAMED:,} more"]
        raise SkyTwinError(
            f"{out}: this run cannot be resumed, as these have changed: "
            f"{'; '.join(changed)}. Give --out a new folder; "
            "`skytwin compare` then shows what the change did. To start again instead, delete "
            "this one."
        )
    keys = {key for v in flown for key in (f"policies.{v.policy}", f"vehicles.{v.vehicle}")}
    if unlabelled := next((key for key in fingerprint.unlabelled if key in keys), None):
        raise SkyTwinError(
            f"{out}: this run cannot be resumed, as nothing shows that `{unlabelled}` "
            'is still the same. Give it a `label`, such as "checkpoint-30000", and a new --out.'
        )


def _changes(
    suite: Suite,
    fingerprint: SuiteFingerprint,
    then: Mapping[str, str],
    flown: Sequence[EarlierVariant],
    files: FileLedger,
) -> list[str]:
    """Return a phrase for each thing that has changed since the earlier run."""
    # Of two that were alike but for their names, the suite may have only one.
    kept = list({same.name: v for v in flown if (same := v.in_suite(suite))}.values())
    parts = {part for v in kept for part in parts_of(v.policy, v.vehicle, v.faults)}
    now, policies = fingerprint.digests, {variant.policy for variant in kept}
    changed = [
        part
        for part in {**now, **then}
        if (part in parts or is_shared(part)) and then.get(part) != now.get(part)
    ]
    changed += [
        f"the variant {v.name or v.policy}, which the suite no longer has"
        for v in flown
        if v not in kept
    ]
    named = (
        (policy, path, fate)
        for policy in sorted(policies)
        for path, fate in _named_changes(policy, policies, fingerprint, then, files)
    )
    fates = {
        (policy, path.resolve()): fate for policy, path, fate in (*named, *files.changes(policies))
    }
    return changed + [f"the policy {p} ({path} {fate})" for (p, path), fate in fates.items()]


def _named_changes(
    policy: str,
    flown: set[str],
    fingerprint: SuiteFingerprint,
    digests: Mapping[str, str],
    files: FileLedger,
) -> Iterator[tuple[Path, str]]:
    """Yield each changed file that a policy's settings name, except those that it writes."""
    own = fingerprint.files[policy]
    then, now = (
        _file_digests(policy, each, fingerprint) for each in (digests, fingerprint.digests)
    )
    then = {path: d for path, d in then.items() if path in own.whole or not files.is_written(path)}
    moved = {(path.name, then[path]) for path in then.keys() - now.keys()}
    moved &= {(path.name, now[path]) for path in now.keys() - then.keys()}
    for path, digest in then.items():
        if now.get(path) != digest and (path.name, digest) not in moved:
            yield path, "was changed" if path in now else "is gone, or no longer used"
    # A variant that is added may bring its checkpoint into the folder of an earlier one.
    theirs = {
        path for name, each in fingerprint.files.items() if name not in flown for path in each.named
    }
    for path in sorted(now.keys() - then.keys() - theirs):
        if (path.name, now[path]) in moved or files.is_written(path):
            continue
        if path in own.named and _is_output(path, own.named[path], then, files):
            files.add(policy, [FileUse(path, None)])
        else:
            yield path, "is new"


def _file_digests(
    policy: str, digests: Mapping[str, str], fingerprint: SuiteFingerprint
) -> dict[Path, str]:
    places = ((policy_of(part), digest) for part, digest in digests.items())
    return {fingerprint.folder / at[1]: digest for at, digest in places if at and at[0] == policy}


def _is_output(path: Path, named: Path, then: Mapping[Path, str], files: FileLedger) -> bool:
    """Return whether a new file counts as one that the policy wrote in C, or as it was killed."""
    if named.is_dir() and not any(each.is_relative_to(named) for each in then):
        return True
    return not is_weights(path) and (path == named or files.is_written(path.parent))
