"""A real aircraft as a `Vehicle`: the flight's end of the channel to the supervisor."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, Literal

from skytwin_core.geometry.transforms import Pose
from skytwin_core.utils.errors import SkyTwinError
from skytwin_hil.vehicles.base import Vehicle, VehicleContext
from skytwin_hil.vehicles.offboard.operator import Operator
from skytwin_hil.vehicles.offboard.process.channel import (
    Closed,
    Done,
    Failed,
    Order,
    PreflightReport,
)
from skytwin_hil.vehicles.offboard.process.handle import SupervisorProcess
from skytwin_hil.vehicles.types import ENDINGS, Setpoint, VehicleState
from skytwin_replay.episode.config import ComponentConfig
from skytwin_replay.episode.episode import Event

_SILENCE_S = 60.0
"""The supervisor reports 20 times a second, except while it arms or hands over."""
_NEXT_REPORT_S = 3.0

_State = Literal["unarmed", "flying", "halted", "gone"]
"""`flying` begins with the order to arm. `gone` means the process, not the aircraft."""


class AircraftProxy(Vehicle):
    """Passes a flight's steps to the supervisor's process, and talks to the operator."""

    def __init__(
        self, config: ComponentConfig, context: VehicleContext, operator: Operator
    ) -> None:
        if config.settings.get("fence") is None and not operator.dry_run:
            raise SkyTwinError(
                "A real aircraft needs a geofence. Give --fence RADIUS,FLOOR,CEILING, in metres "
                "from the take-off point."
            )
        self._config, self._context, self._operator = config, context, operator
        self._process: SupervisorProcess | None = None
        self._state: _State = "unarmed"
        self._latest: VehicleState | None = None
        self._answers: dict[str, Done] = {}
        self.facts = {"deterministic": False, "dry_run": operator.dry_run}

    def start(self, pose: Pose, t_s: float) -> Iterator[VehicleState]:
        operator, checked = self._operator, self._check()
        self.facts |= checked.facts
        operator.tell(
            "\n".join([*_named(self._config, checked.facts["aircraft"]), *checked.summary])
        )
        reasons = "".join(f"\n- {reason}" for reason in checked.refusals)
        if operator.dry_run:
            operator.tell(f"It would not be armed:{reasons}" if reasons else "It could be armed.")
            operator.tell("Dry run: nothing is commanded. Ctrl-C ends it.")
            return self._order("watch")
        if reasons:
            raise SkyTwinError(f"It was not armed:{reasons}")
        if not operator.agrees("Arm it and take off?", "arm"):
            raise SkyTwinError("It was not armed, since you did not confirm.")
        operator.tell("Arming. Ctrl-C makes it hold.")
        self._state = "flying"
        return self._order("arm")

    def follow(self, setpoint: Setpoint) -> Sequence[VehicleState]:
        return list(self._order(setpoint))

    def come_to_rest(self) -> Sequence[VehicleState]:
        return list(self._order("rest"))

    def allowed(self, target: Pose) -> Pose:
        done = self._answers.get("step")
        return (done and done.target) or target

    def meanwhile(self) -> Sequence[VehicleState]:
        samples: list[VehicleState] = []
        while self._state != "gone" and (message := self._channel.receive()) is not None:
            samples += self._take(message)
        return samples

    def idle(self, target: Pose) -> Sequence[VehicleState]:
        """Wait for the supervisor's next report. Nothing is commanded."""
        samples: list[VehicleState] = []
        while self._state != "gone" and not samples:
            if (message := self._channel.receive(_NEXT_REPORT_S)) is None:
                break
            samples = self._take(message)
        return samples

    def halt(self) -> None:
        if self._state == "flying":
            self._state = "halted"
            self._channel.send("hold")

    def wind_down(self, ending: Event) -> Iterator[VehicleState]:
        was_refused = self._state == "gone" and self._latest is None
        if self._operator.dry_run or self._state == "unarmed" or was_refused:
            return
        self.halt()
        operator, advice = self._operator, "Take control of the aircraft."
        try:
            operator.tell(ending.text)
            yield from self._until("hold")
            held = self._answers.get("hold")
            is_hovering = held and held.hovering and self._state != "gone"
            if is_hovering:
                self.failsafe_pause_s = 0.0  # It holds by our own order, so no failsafe waits.
            if is_hovering and operator.agrees("It is hovering. Land it where it is?", "land"):
                operator.tell("Landing. Ctrl-C leaves it to go on landing.")
                yield from self._order("land")
                if (landed := self._answers.get("land")) and not landed.airborne:
                    advice = "Check that it is down and disarmed."
            yield from self.meanwhile()
        except SkyTwinError as error:  # It was called off before the motors started.
            advice = str(error)
        finally:
            operator.tell(f"SkyTwin has stopped commanding. {advice}")

    def close(self, episode: Path | None = None) -> None:
        process, self._process = self._process, None
        if process:
            process.close(has_connected="aircraft" in self.facts)

    def _check(self) -> PreflightReport:
        self._channel = self._process = SupervisorProcess(self._config, self._context)
        message = self._channel.receive(None)
        if not isinstance(message, PreflightReport):
            raise SkyTwinError(_why_gone(message))
        return message

    def _order(self, order: Order) -> Iterator[VehicleState]:
        name = order if isinstance(order, str) else "step"
        self._answers.pop(name, None)
        self._channel.send(order)
        return self._until(name)

    def _until(self, answer: str) -> Iterator[VehicleState]:
        while self._state != "gone" and answer not in self._answers:
            samples = self._take(self._channel.receive(_SILENCE_S))
            yield from samples
            if answer in ("step", "rest", "arm") and any(sample.ends for sample in samples):
                return

    def _take(self, message: VehicleState | Done | Failed | Closed | None) -> list[VehicleState]:
        if isinstance(message, Done):
            self._answers[message.order] = message
            return []
        if not isinstance(message, VehicleState):
            self._state = "gone"
            if self._latest is None:
                raise SkyTwinError(_why_gone(message))
            lost = Event(self._latest.t_s, "link_lost", _why_gone(message), "link")
            message = self._latest.with_events([lost])
        for event in message.events:
            if event.kind == "refused" or (self._state == "halted" and event.kind in ENDINGS):
                self._operator.tell(event.text)
        self._latest = message
        return [message]


def _why_gone(message: Failed | Closed | None) -> str:
    if isinstance(message, Failed):
        return message.text
    return (
        f"The supervisor's process has {'ended' if message else 'hung'}, so setpoints have stopped."
    )


def _named(config: ComponentConfig, facts: dict[str, Any]) -> list[str]:
    words = [facts.get(key) for key in ("autopilot", "version")]
    system = f", system {facts['system_id']}" if "system_id" in facts else ""
    where = config.settings.get("connect", config.kind)
    lines = [f"Aircraft   {' '.join(filter(None, words))}{system}, through {where}"]
    if config.settings.get("simulator"):
        lines.append("Simulator  by your settings, so a pilot's radio is NOT checked for")
    labels = {"on_loss": "Link lost", "takeover": "Takeover"}
    return lines + [f"{label:<10} {facts[key]}" for key, label in labels.items() if facts.get(key)]
