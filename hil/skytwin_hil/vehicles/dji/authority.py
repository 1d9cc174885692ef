"""Control authority: asked for once, watched, and given back.

While we have it the pilot's sticks do nothing, so every way out of a flight gives it back.
"""

from collections import deque
from typing import Any

from skytwin_core.utils.errors import SkyTwinError
from skytwin_hil.vehicles.dji.settings import Model
from skytwin_hil.vehicles.ros2.subscriptions import RosBus, TopicState

TRIGGER = "std_srvs/srv/Trigger"

_OBTAIN, _RELEASE = "obtain_ctrl_authority", "release_ctrl_authority"
_PSDK = 4
_STICK_MOVED = 1500
"""The deflection, out of 10,000, that counts as moving a stick."""
_LEAST_HZ = 10
_CONFIRM_S = 3.0
_RELEASES, _RELEASE_EVERY_S = 3, 1.0


class Authority:
    def __init__(self, bus: RosBus, model: Model) -> None:
        self._bus, self._model = bus, model
        self.owner = bus.listen(
            "control_mode", "psdk_interfaces/msg/ControlMode", self._on_owner, 20
        )
        self.sticks = bus.listen("rc", "sensor_msgs/msg/Joy", self._on_sticks, 20)
        self._remote = bus.listen("rc_connection_status", "psdk_interfaces/msg/RCConnectionStatus")
        self.feeds = [self.owner, self.sticks, self._remote]
        self._arrivals_s: dict[TopicState, deque[float]] = {
            feed: deque(maxlen=_LEAST_HZ) for feed in (self.owner, self.sticks)
        }
        bus.will_call(_OBTAIN, TRIGGER)
        bus.will_call(_RELEASE, TRIGGER)
        self.is_ours = False
        """True from `obtain` until the first sign that it has gone. Nothing else sets it."""
        self.stick_has_moved = False
        self._releases_left, self._release_due_s = 0, 0.0

    @property
    def has_remote(self) -> bool:
        return bool(self._remote.latest.air_connection and self._remote.latest.ground_connection)

    def refusals(self) -> list[str]:
        # One hiccup of this computer says nothing of the topics' rates.
        self._bus.until(lambda: all(map(self._is_quick, self._arrivals_s)), _CONFIRM_S)
        reasons = [
            f"`{name}` arrives at under {_LEAST_HZ} Hz, so a takeover could go unseen. In the "
            f"wrapper's `data_frequency`, set `{group}` to 50."
            for feed, name, group in (
                (self.owner, "control_mode", "control_information"),
                (self.sticks, "rc", "rc_channels_data"),
            )
            if not self._is_quick(feed)
        ]
        if not self.has_remote:
            reasons.append("Its remote is not connected, so nobody could take over. Switch it on.")
        if _has_moved(self.sticks.latest):
            reasons.append("A stick is off centre, which asks for control back. Let go of it.")
        if self._is_with_psdk():
            reasons.append(
                "A program already has control authority. Stop it, and flip the remote's mode "
                f"switch. If there is none, check that this is an {self._model}."
            )
        return reasons

    def obtain(self) -> None:
        self.stick_has_moved = False
        try:
            if not self._bus.call(_OBTAIN).success:
                raise SkyTwinError(
                    "The aircraft denied control authority. Put the remote in P (normal) mode; "
                    "the wrapper's log has DJI's error code."
                )
            if not self._bus.until(self._is_with_psdk, _CONFIRM_S):
                raise SkyTwinError(
                    "Control authority was granted, but `control_mode` does not show it as an "
                    f"{self._model} would, so a takeover could not be seen. Check `model`."
                )
        except SkyTwinError:
            self._bus.call(_RELEASE)  # It may be ours all the same.
            raise
        self.is_ours = True

    def release(self) -> None:
        """Start to give authority back, without waiting. `keep_releasing` repeats the request."""
        if self.is_ours:
            self.is_ours, self._releases_left = False, _RELEASES
            self.keep_releasing()

    def keep_releasing(self) -> None:
        if self._releases_left and self._bus.now_s >= self._release_due_s:
            self._releases_left -= 1
            self._release_due_s = self._bus.now_s + _RELEASE_EVERY_S
            self._bus.ask(_RELEASE)

    def await_release(self) -> None:
        if self._release_due_s:
            left_s = self._release_due_s - self._bus.now_s + self._releases_left * _RELEASE_EVERY_S
            self._bus.until(lambda: not self._is_with_psdk(), left_s)

    def _is_with_psdk(self) -> bool:
        owner = self.owner.latest
        if self._model == "M400":  # Its `device_mode` is part of a reason: 4 is "remote lost".
            return bool(owner.control_mode == _PSDK)
        return bool(owner.device_mode == _PSDK and owner.control_auth == 1)

    def _is_quick(self, feed: TopicState) -> bool:
        """Return whether a topic arrives at 10 Hz or more.

        Ten messages at 10 Hz reach back one second at most, and at 5 Hz nearly two.
        """
        arrivals_s = self._arrivals_s[feed]
        return len(arrivals_s) == _LEAST_HZ and self._bus.now_s - arrivals_s[0] < 1.1

    def _on_owner(self, _: Any) -> None:
        self._arrivals_s[self.owner].append(self.owner.heard_s)
        if not self._is_with_psdk():
            self.is_ours, self._releases_left = False, 0

    def _on_sticks(self, sticks: Any) -> None:
        self._arrivals_s[self.sticks].append(self.sticks.heard_s)
        self.stick_has_moved |= _has_moved(sticks)


def _has_moved(sticks: Any) -> bool:
    return any(abs(axis) > _STICK_MOVED for axis in sticks.axes)
