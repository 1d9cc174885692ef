"""A real aircraft as a vehicle: the flight's end of the line to the pilot's process."""

import socket
import subprocess
import sys
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from skytwin_hil.motion import Sample, Setpoint
from skytwin_hil.piloting.line import Checked, Closed, Done, Failed, Line, Order
from skytwin_hil.piloting.operator import Operator
from skytwin_hil.piloting.settings import AircraftSettings
from skytwin_hil.spec import Part
from skytwin_hil.vehicles import settings_of
from skytwin_hil.vehicles.protocol import Sortie, Vehicle
from skytwin_replay.episode import Event
from skytwin_scene.errors import SkyTwinError
from skytwin_scene.frames import Pose
from skytwin_scene.mesh import Mesh

_SILENCE_S = 60.0
"""The pilot reports 20 times a second, except while it arms or hands over."""
_LEAVING_S = 30.0


class Remote(Vehicle):
    def __init__(self, part: Part, sortie: Sortie, operator: Operator) -> None:
        self.settings: AircraftSettings = settings_of(part)
        if self.settings.fence is None and not operator.dry_run:
            raise SkyTwinError(
                "A real aircraft needs a geofence. Give --fence RADIUS,FLOOR,CEILING, in metres "
                "from the take-off point."
            )
        self._part, self._sortie, self._operator = part, sortie, operator
        self._process: subprocess.Popen[bytes] | None = None
        self._latest: Sample | None = None
        self._target: Pose | None = None
        self._may_be_armed = self._halted = self._gone = self._hovering = False
        self._answered: set[str] = set()
        self.facts = {"deterministic": False, "dry_run": operator.dry_run}

    def start(self, pose: Pose, t_s: float) -> Iterator[Sample]:
        operator, checked = self._operator, self._check()
        self.facts |= checked.facts
        operator.tell("\n".join([*_named(self._part, checked.facts["aircraft"]), *checked.summary]))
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
        self._may_be_armed = True
        return self._order("arm")

    def follow(self, setpoint: Setpoint) -> Sequence[Sample]:
        return list(self._order(setpoint))

    def come_to_rest(self) -> Sequence[Sample]:
        return list(self._order("rest"))

    def allowed(self, target: Pose) -> Pose:
        return self._target or target

    def meanwhile(self) -> Sequence[Sample]:
        samples: list[Sample] = []
        while not self._gone and (message := self._line.receive()) is not None:
            samples += self._take(message)
        return samples

    def halt(self) -> None:
        if self._process and not self._halted:
            self._halted = True
            self._line.send("hold")

    def wind_down(self, ending: Event) -> Iterator[Sample]:
        was_refused = self._gone and self._latest is None
        if not self._may_be_armed or was_refused:
            return
        self.halt()
        operator, farewell = self._operator, "Take control of the aircraft."
        try:
            operator.tell(ending.text)
            yield from self._until("hold")
            if self._hovering and operator.agrees("It is hovering. Land it where it is?", "land"):
                operator.tell("Landing. Ctrl-C leaves it to go on landing.")
                yield from self._order("land")
                farewell = farewell if self._hovering else "Check that it is down and disarmed."
            yield from self.meanwhile()
        except SkyTwinError as error:  # It was called off before the motors started.
            farewell = str(error)
        finally:
            operator.tell(f"SkyTwin has stopped commanding. {farewell}")

    def close(self, episode: Path | None = None) -> None:
        process, self._process = self._process, None
        if process:
            self._line.hang_up(_LEAVING_S)
            if not self.facts.get("aircraft"):  # It is still connecting, and commands nothing.
                process.kill()
            with suppress(subprocess.TimeoutExpired):
                process.wait(_LEAVING_S)
            process.kill()
            process.wait()

    def _check(self) -> Checked:
        ours, theirs = socket.socketpair()
        with theirs:
            # In a session of its own, it is spared the Ctrl-C or hang-up that ends this process.
            self._process = subprocess.Popen(
                [sys.executable, "-m", "skytwin_hil.piloting.process", str(theirs.fileno())],
                stdin=subprocess.DEVNULL,
                cwd=Path(__file__).parents[2],  # Not the user's, whose files could shadow modules.
                pass_fds=[theirs.fileno()],
                start_new_session=True,
            )
        self._line = Line(ours.detach())
        mesh = self._sortie.mesh
        bare = mesh and Mesh(mesh.vertices_m, mesh.faces)
        self._line.send((self._part, replace(self._sortie, mesh=bare)))
        message = self._line.receive(None)
        if not isinstance(message, Checked):
            raise SkyTwinError(_why_gone(message))
        return message

    def _order(self, order: Order) -> Iterator[Sample]:
        name = order if isinstance(order, str) else "step"
        self._answered.discard(name)
        self._line.send(order)
        return self._until(name)

    def _until(self, answer: str) -> Iterator[Sample]:
        while not self._gone and answer not in self._answered:
            samples = self._take(self._line.receive(_SILENCE_S))
            yield from samples
            if answer in ("step", "rest", "arm") and any(sample.ends for sample in samples):
                return

    def _take(self, message: Sample | Done | Failed | Closed | None) -> list[Sample]:
        if isinstance(message, Done):
            self._answered.add(message.order)
            self._hovering, self._target = message.hovering, message.target
            return []
        if not isinstance(message, Sample):
            self._gone, self._hovering = True, False
            if self._latest is None:
                raise SkyTwinError(_why_gone(message))
            lost = Event(self._latest.t_s, "link_lost", _why_gone(message), "link")
            message = self._latest.with_events([lost])
        for event in message.events:
            if event.kind == "refused":
                self._operator.tell(event.text)
        self._latest = message
        return [message]


def _why_gone(message: Failed | Closed | None) -> str:
    if isinstance(message, Failed):
        return message.text
    return f"The pilot's process has {'ended' if message else 'hung'}, so setpoints have stopped."


def _named(part: Part, facts: dict[str, Any]) -> list[str]:
    words = [facts.get(key) for key in ("autopilot", "version")]
    system = f", system {facts['system_id']}" if "system_id" in facts else ""
    where = part.settings.get("connect", part.kind)
    lines = [f"Aircraft   {' '.join(filter(None, words))}{system}, through {where}"]
    return [*lines, f"Link lost  {facts['on_loss']}"] if facts.get("on_loss") else lines
