"""The types that a plugin needs. docs/reference/extending.md shows how to use them."""

from skytwin.export import Choices, Exporter
from skytwin_core.geometry.camera import Intrinsics, Mount
from skytwin_core.geometry.local_frame import LocalFrame
from skytwin_core.geometry.transforms import Pose
from skytwin_hil.interfaces.base import Interface, InterfaceKind, SensorReadings
from skytwin_hil.policies.base import Answer, Policy, PolicyKind
from skytwin_hil.tasks.sampling import TaskRequest
from skytwin_hil.vehicles.airframe import Settings
from skytwin_hil.vehicles.base import Vehicle, VehicleContext, VehicleKind
from skytwin_hil.vehicles.errors import PolicyError
from skytwin_hil.vehicles.offboard.aircraft import Aircraft, Control, Telemetry
from skytwin_hil.vehicles.offboard.failsafes import Failsafes, LossReaction
from skytwin_hil.vehicles.offboard.settings import AircraftSettings
from skytwin_hil.vehicles.setpoint_generator import TrajectorySetpoint
from skytwin_hil.vehicles.types import Command, Move, Setpoint, VehicleState
from skytwin_replay.analysis.causes import Cause
from skytwin_replay.analysis.diagnosis.plugin_rules import DiagnosisRule
from skytwin_replay.analysis.metrics.definition import Metric, ScoredFlight
from skytwin_replay.analysis.verdict import Diagnosis, Finding
from skytwin_replay.episode.episode import Event
from skytwin_replay.episode.task import Goal, Route, Stage, Task
from skytwin_replay.episode.task_kinds import TaskDefinition
from skytwin_replay.episode.trajectory import Trajectory
from skytwin_replay.readers.base import Reader, Skipped, Source
from skytwin_replay.readers.logs.log import Fixes, Log, LogFormat
from skytwin_replay.runs.run import Run

__all__ = [
    "Aircraft",
    "AircraftSettings",
    "Answer",
    "Cause",
    "Choices",
    "Command",
    "Control",
    "Diagnosis",
    "DiagnosisRule",
    "Event",
    "Exporter",
    "Failsafes",
    "Finding",
    "Fixes",
    "Goal",
    "Interface",
    "InterfaceKind",
    "Intrinsics",
    "LocalFrame",
    "Log",
    "LogFormat",
    "LossReaction",
    "Metric",
    "Mount",
    "Move",
    "Policy",
    "PolicyError",
    "PolicyKind",
    "Pose",
    "Reader",
    "Route",
    "Run",
    "ScoredFlight",
    "SensorReadings",
    "Setpoint",
    "Settings",
    "Skipped",
    "Source",
    "Stage",
    "Task",
    "TaskDefinition",
    "TaskRequest",
    "Telemetry",
    "Trajectory",
    "TrajectorySetpoint",
    "Vehicle",
    "VehicleContext",
    "VehicleKind",
    "VehicleState",
]
