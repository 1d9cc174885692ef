"""From a policy as plain data to one that flies."""

import pkgutil
from dataclasses import dataclass
from typing import Any

from skytwin_core.utils.errors import SkyTwinError
from skytwin_core.utils.validation import validated
from skytwin_hil.policies.base import Policy
from skytwin_hil.policies.secrets import refuse_secrets, remember_secrets, resolved
from skytwin_replay.episode.config import ComponentConfig


@dataclass(frozen=True)
class Kind:
    module: str
    """It has `Settings` and `make(settings, interface_kind)`, and loads only when it is used."""
    subject: str | None
    """The setting that tells one policy of this kind from another."""
    interface: str | None
    """The usual one. Where that depends on the policy, the module has `interface_for(settings)`."""

    def get(self, name: str) -> Any:
        return pkgutil.resolve_name(f"skytwin_hil.policies.{self.module}:{name}")


KINDS = {
    "expert": Kind("expert", None, "native"),
    "python": Kind("python.policy", "object", None),
    "torch": Kind("torch.file", "file", "native"),
    "openpi": Kind("openpi.policy", "url", "huge-bench"),
    "openai": Kind("chat.policy", "model", "aerialdojo"),
    "recorded": Kind("recorded", "episode", None),
    "ros2": Kind("ros2.policy", None, None),
}


def make_policy(part: ComponentConfig, interface_kind: str) -> Policy:
    policy: Policy = _kind(part).get("make")(settings_of(part), interface_kind)
    return policy


def default_interface(part: ComponentConfig) -> ComponentConfig:
    """The interface that the policy's settings name, else the one that suits the policy."""
    if "interface" in part.settings:
        return validated(ComponentConfig, part.settings["interface"], "The policy's interface")
    kind = _kind(part)
    return (
        ComponentConfig(kind.interface)
        if kind.interface
        else kind.get("interface_for")(settings_of(part))
    )


def with_usual_pacing(vehicle: ComponentConfig, policy: ComponentConfig) -> ComponentConfig:
    """A ROS 2 node that runs freely expects its velocities to be flown without a halt each step."""
    if policy.kind != "ros2" or vehicle.kind == "kinematic" or settings_of(policy).mode != "free":
        return vehicle
    return ComponentConfig(vehicle.kind, {"pacing": "stream"} | vehicle.settings)


def describe(part: ComponentConfig) -> str:
    """Who flew, in a few words."""
    if part.kind == "expert":
        return "expert (privileged)"
    subject = part.settings.get(KINDS[part.kind].subject or "") if part.kind in KINDS else None
    return f"{part.kind} {subject}" if isinstance(subject, str) else part.kind


def settings_of(part: ComponentConfig, where: object = "The policy's settings") -> Any:
    """Checked, and with the environment's values filled in. Unlike the part, never to be stored."""
    own = {key: value for key, value in part.settings.items() if key != "interface"}
    refuse_secrets(own, where)
    remember_secrets(own)
    return validated(_kind(part).get("Settings"), resolved(own, where), where)


def _kind(part: ComponentConfig) -> Kind:
    if part.kind not in KINDS:
        raise SkyTwinError(f"There is no policy `{part.kind}`. Choose from: {', '.join(KINDS)}.")
    return KINDS[part.kind]
