"""A policy named as `FILE.py:NAME` or `MODULE:NAME`."""

from typing import Any

from pydantic import BaseModel, ConfigDict

from skytwin_hil.policies.base import Policy, PolicyKind
from skytwin_hil.policies.python.adapter import adapt, suited_interface
from skytwin_hil.policies.python.loading import load_object
from skytwin_replay.episode.config import ComponentConfig


class Settings(BaseModel):
    model_config = ConfigDict(extra="forbid")

    object: str
    arguments: dict[str, Any] = {}
    """Keywords for the class or function."""


def make(settings: Settings, interface_kind: str) -> Policy:
    return adapt(load_object(settings.object), interface_kind, settings.arguments)


def interface_for(settings: Settings) -> ComponentConfig:
    return ComponentConfig(suited_interface(load_object(settings.object)) or "native")


KIND = PolicyKind(make=make, settings=Settings, interface=interface_for)
