"""A Matrice behind psdk_ros2, as an `Aircraft`."""

from collections.abc import Sequence

from skytwin_core.files.bundled import bundled
from skytwin_core.geometry.camera import Mount
from skytwin_core.geometry.local_frame import LocalFrame
from skytwin_core.utils.errors import SkyTwinError
from skytwin_hil.vehicles.dji.authority import Authority
from skytwin_hil.vehicles.dji.control import DjiControl
from skytwin_hil.vehicles.dji.gimbal import Gimbal
from skytwin_hil.vehicles.dji.navigation import Navigation
from skytwin_hil.vehicles.dji.settings import Settings
from skytwin_hil.vehicles.offboard.aircraft import Telemetry
from skytwin_hil.vehicles.offboard.failsafes import LONGEST_LOSS_S, Failsafes, LossReaction
from skytwin_hil.vehicles.ros2.settings import replaced_mount
from skytwin_hil.vehicles.ros2.subscriptions import SLOW_TOPICS_S, RosBus, TopicState
from skytwin_replay.episode.episode import Event

_FIRST_FIX_S = 3.0
_TAKEOVER = "use the mode switch or pause, since the sticks work only while SkyTwin does"


class Dji:
    def __init__(self, bus: RosBus, settings: Settings, mounts: Sequence[Mount]) -> None:
        self._bus, self._settings = bus, settings
        self._navigation = Navigation(bus, settings)
        self._authority = Authority(bus, settings.model)
        self._battery = bus.listen("battery", "sensor_msgs/msg/BatteryState")
        self.failsafes = Failsafes(_loss_reaction(settings))
        self._gimbal = None
        if mounts and (bool(settings.camera) if settings.gimbal is None else settings.gimbal):
            self._gimbal = Gimbal(bus, replaced_mount(settings.camera, mounts))
        self.control = DjiControl(
            bus, self._navigation, self._authority, self._gimbal, settings.safety
        )

    @property
    def now_s(self) -> float:
        return self._bus.now_s

    @property
    def telemetry(self) -> Telemetry:
        return self.control.telemetry

    @property
    def charge(self) -> float | None:
        battery = self._battery.latest
        return float(battery.percentage) if battery and battery.percentage >= 0 else None

    def connect(self) -> dict[str, object]:
        bus, settings, navigation = self._bus, self._settings, self._navigation
        bus.connect(self._feeds(), settings.connect_s)
        bus.until(lambda: self._battery.latest or not settings.safety.least_battery, SLOW_TOPICS_S)
        bus.until(lambda: navigation.telemetry and navigation.telemetry.valid, _FIRST_FIX_S)
        if not navigation.telemetry:
            raise SkyTwinError(bus.why_silent(max(navigation.vital, key=bus.age_s)))
        # The operator reads this before confirming, and nothing else can tell a bench from a field.
        how = "ON THE BENCH (simulator on, propellers off)" if settings.bench else "in free flight"
        facts = {"autopilot": f"DJI {settings.model}", "version": how}
        return {**facts, "on_loss": _on_loss(settings), "takeover": _TAKEOVER}

    def local_frame(self) -> LocalFrame:
        if self._navigation.frame is None:
            reasons = " ".join(self._navigation.refusals())
            raise SkyTwinError(f"The aircraft does not know where on Earth it is. {reasons}")
        return self._navigation.frame

    def refusals(self) -> list[str]:
        reasons = [
            _lost_setpoints_refusal(self._settings),
            *self._navigation.refusals(),
            *self._authority.refusals(),
        ]
        if self.control.motors_are_on:
            reasons.append("Its motors are on, so someone else may be flying it. Stop them.")
        if self._bus.age_s(oldest := max(self._feeds(), key=self._bus.age_s)) > SLOW_TOPICS_S:
            reasons.append(self._bus.why_silent(oldest))
        if names := self._bus.unanswered():
            reasons.append(
                f"The wrapper does not offer {', '.join(names)}. Turn their modules on under its "
                "`mandatory_modules`."
            )
        return [reason for reason in reasons if reason]

    def run(self, duration_s: float) -> list[Event]:
        self._bus.run(duration_s)
        events, self.control.events = self.control.events, []
        return events

    def close(self) -> None:
        """Give control authority back, or the pilot's sticks would stay dead, and disconnect."""
        try:
            self.control.release()
            self._authority.await_release()
        finally:
            self._bus.close()

    def _feeds(self) -> list[TopicState]:
        feeds = [*self._navigation.feeds, *self._authority.feeds, *self.control.feeds]
        if self._battery.latest and self._settings.safety.least_battery:  # Some models have none.
            feeds.append(self._battery)
        return [*feeds, *([self._gimbal.angles] if self._gimbal else [])]


def _loss_reaction(settings: Settings) -> LossReaction | None:
    measured = settings.lost_setpoints
    if measured is None or measured.reaction == "flies on":
        return None
    return LossReaction(
        "hold" if measured.reaction == "hover" else measured.reaction,
        measured.after_s,
        settings.safety.braking_m_s2,
        measured.return_height_m,
    )


def _on_loss(settings: Settings) -> str | None:
    if (measured := settings.lost_setpoints) is None:
        return None
    return f"`{measured.reaction}` after {measured.after_s:g} s, as you measured it"


def _lost_setpoints_refusal(settings: Settings) -> str | None:
    """Return a refusal unless the reaction to lost setpoints was measured and is safe."""
    measured = settings.lost_setpoints
    if settings.bench:
        return None
    if measured is None:
        return (
            "Nobody has recorded what it does when its setpoints stop. Measure that on the bench, "
            f"as {bundled('docs/guides/dji.md')} describes, and write it under `[lost_setpoints]`."
        )
    if measured.reaction == "flies on" or measured.after_s > LONGEST_LOSS_S:
        return (
            f"By `[lost_setpoints]`, it would fly on for more than {LONGEST_LOSS_S:g} s if this "
            "computer failed. It may fly only on the bench."
        )
    if measured.reaction == "return" and measured.return_height_m is None:
        return "Write the remote's return height as `return_height_m` under `[lost_setpoints]`."
    return None
