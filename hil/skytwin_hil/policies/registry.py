"""The registry of policies, and making a policy from its config."""

from typing import Any

from skytwin_core.utils.registry import Registry
from skytwin_core.utils.validation import validated
from skytwin_hil.policies.base import Policy, PolicyKind
from skytwin_hil.policies.secrets import refuse_secrets, remember_secrets, resolved
from skytwin_replay.episode.config import ComponentConfig

_SUBJECTS = ("object", "file", "model", "url", "episode", "run", "mission")
"""The settings that tell one policy of a kind from another. The first that it has counts."""

POLICIES = Registry(
    "policies",
    "policy",
    PolicyKind,
    {
        "expert": "skytwin_hil.policies.expert:KIND",
        "python": "skytwin_hil.policies.python.policy:KIND",
        "torch": "skytwin_hil.policies.torch.file:KIND",
        "openpi": "skytwin_hil.policies.openpi.policy:KIND",
        "openai": "skytwin_hil.policies.chat.policy:KIND",
        "recorded": "skytwin_hil.policies.recorded:KIND",
        "ros2": "skytwin_hil.policies.ros2.policy:KIND",
    },
)


def make_policy(config: ComponentConfig, interface_kind: str) -> Policy:
    with POLICIES.blaming(config.kind):
        return POLICIES[config.kind].make(settings_of(config), interface_kind)


def default_interface(config: ComponentConfig) -> ComponentConfig:
    """Return the interface that the policy's settings name, or else the one that suits it."""
    if "interface" in config.settings:
        return validated(ComponentConfig, config.settings["interface"], "The policy's interface")
    usual = POLICIES[config.kind].interface
    with POLICIES.blaming(config.kind):
        return ComponentConfig(usual) if isinstance(usual, str) else usual(settings_of(config))


def describe(config: ComponentConfig) -> str:
    """Return a few words that say which policy this is."""
    if config.kind == "expert":
        return "expert (privileged)"
    subject = next((config.settings[key] for key in _SUBJECTS if key in config.settings), None)
    return f"{config.kind} {subject}" if isinstance(subject, str) else config.kind


def settings_of(config: ComponentConfig, where: object = "The policy's settings") -> Any:
    """Return the checked settings, with the environment's values. They must never be stored."""
    own = {key: value for key, value in config.settings.items() if key != "interface"}
    refuse_secrets(own, where)
    remember_secrets(own)
    with POLICIES.blaming(config.kind):
        return validated(POLICIES[config.kind].settings, resolved(own, where), where)
