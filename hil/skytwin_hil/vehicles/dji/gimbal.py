"""Pointing the gimbal as the interface's camera points."""

import math

from skytwin_core.geometry.camera import Mount
from skytwin_core.geometry.transforms import wrap
from skytwin_core.utils.errors import SkyTwinError
from skytwin_hil.vehicles.ros2.subscriptions import RosBus

_ROTATION, _SET_MODE = "gimbal_rotation", "gimbal_set_mode"
_MAIN_PAYLOAD, _ABSOLUTE = 1, 1
_FPV, _FOLLOW_YAW = 1, 2
_TURN_S, _PATIENCE_S = 1.0, 5.0
_NEAR_DEG = 3.0
_NORTH_RAD = math.pi / 2


class Gimbal:
    def __init__(self, bus: RosBus, mount: Mount) -> None:
        self._bus, self._mount = bus, mount
        self.angles = bus.listen("gimbal_angles", "geometry_msgs/msg/Vector3Stamped")
        bus.will_publish(_ROTATION, "psdk_interfaces/msg/GimbalRotation")
        bus.will_call(_SET_MODE, "psdk_interfaces/srv/GimbalSetMode")

    def point(self, nose_yaw_rad: float) -> None:
        """Point the gimbal like the mount, and make it follow the nose.

        The wrapper's pitch is positive downwards, and its yaw is from east, not from the nose.
        It takes that yaw from 90° without wrapping, so the yaw must lie within 180° of north.
        """
        bus, mount = self._bus, self._mount
        pitch_rad = -math.radians(mount.pitch_deg)
        yaw_rad = _NORTH_RAD - wrap(_NORTH_RAD - nose_yaw_rad - math.radians(mount.yaw_deg))

        def off_deg() -> float:
            angles = self.angles.latest.vector
            return math.degrees(max(abs(angles.y - pitch_rad), abs(wrap(angles.z - yaw_rad))))

        angles = {"pitch": pitch_rad, "roll": 0.0, "yaw": yaw_rad, "time": _TURN_S}
        bus.publish(_ROTATION, payload_index=_MAIN_PAYLOAD, rotation_mode=_ABSOLUTE, **angles)
        # A rotation frees the gimbal from the nose, so it must be over before the mode is set.
        bus.run(_TURN_S)
        if not bus.until(lambda: off_deg() < _NEAR_DEG, _PATIENCE_S):
            raise SkyTwinError(
                f"It was not armed: the gimbal stopped {off_deg():.0f}° from where the camera "
                f"`{mount.name}` points. Check its range, or set `gimbal = false`."
            )
        mode = _FOLLOW_YAW if mount.stabilised else _FPV
        if not bus.call(_SET_MODE, payload_index=_MAIN_PAYLOAD, gimbal_mode=mode).success:
            raise SkyTwinError(
                "It was not armed: the gimbal will not follow the nose. See the wrapper's log."
            )
