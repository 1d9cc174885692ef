"""A few of PX4's parameters, with the defaults of its SITL. A value's type is its parameter's."""

import struct

_INT32, _REAL32 = 6, 9

DEFAULTS = {
    "BAT_CRIT_THR": 0.07,
    "BAT_LOW_THR": 0.15,
    "CAL_BARO0_OFF": 0.0,
    "COM_ARM_WO_GPS": 1,
    "COM_DISARM_LAND": 2.0,
    "COM_DISARM_PRFLT": 10.0,
    "COM_DL_LOSS_T": 10,
    "COM_FAIL_ACT_T": 5.0,
    "COM_LOW_BAT_ACT": 3,
    "COM_OBL_RC_ACT": 0,
    "COM_OF_LOSS_T": 1.0,
    "COM_RCL_EXCEPT": 0,
    "COM_RC_IN_MODE": 1,
    "COM_RC_LOSS_T": 1.0,
    "COM_RC_OVERRIDE": 1,
    "COM_SPOOLUP_TIME": 1.0,
    "CP_DIST": -1.0,
    "EKF2_EV_CTRL": 0,
    "EKF2_GPS_CTRL": 7,
    "EKF2_GPS_DELAY": 10.0,
    "EKF2_HGT_REF": 1,
    "EKF2_MAG_DECL": 0.0,
    "EKF2_OF_DELAY": 20.0,
    "GF_ACTION": 2,
    "GF_MAX_HOR_DIST": 0.0,
    "GF_MAX_VER_DIST": 0.0,
    "IMU_INTEG_RATE": 250,
    "MAV_HB_FORW_EN": 1,
    "MAV_SYS_ID": 1,
    "MC_YAWRATE_MAX": 200.0,
    "MIS_TAKEOFF_ALT": 2.5,
    "MPC_ACC_HOR": 3.0,
    "MPC_ACC_HOR_MAX": 5.0,
    "MPC_LAND_SPEED": 0.7,
    "MPC_THR_HOVER": 0.5,
    "MPC_TILTMAX_AIR": 45.0,
    "MPC_TKO_RAMP_T": 3.0,
    "MPC_TKO_SPEED": 1.5,
    "MPC_XY_CRUISE": 5.0,
    "MPC_XY_P": 0.95,
    "MPC_XY_VEL_I_ACC": 0.4,
    "MPC_XY_VEL_MAX": 12.0,
    "MPC_XY_VEL_P_ACC": 1.8,
    "MPC_Z_P": 1.0,
    "MPC_Z_VEL_I_ACC": 2.0,
    "MPC_Z_VEL_MAX_DN": 1.5,
    "MPC_Z_VEL_MAX_UP": 3.0,
    "MPC_Z_VEL_P_ACC": 4.0,
    "NAV_DLL_ACT": 0,
    "NAV_RCL_ACT": 2,
    "RTL_RETURN_ALT": 30.0,
    "SDLOG_MODE": 1,
    "SDLOG_PROFILE": 131,
    "SENS_FLOW_MAXHGT": 100.0,
    "SYS_AUTOSTART": 4001,
    "SYS_HAS_GPS": 1,
    "SYS_HITL": 0,
}


class Parameters(dict):
    def __init__(self, mav, changed):
        super().__init__(DEFAULTS | changed)
        self._mav = mav
        for name, default in DEFAULTS.items():
            if self[name] is None:
                del self[name]
            else:
                self[name] = type(default)(self[name])

    def send(self, name):
        if name not in self:
            return
        value, kind = self[name], self._kind(name)
        if kind == _INT32:
            (value,) = struct.unpack("<f", struct.pack("<i", value))
        self._mav.param_value_send(name.encode(), value, kind, len(self), list(self).index(name))

    def on_read(self, message):
        by_index = 0 <= message.param_index < len(self)
        self.send(list(self)[message.param_index] if by_index else message.param_id)

    def on_list(self, message):
        for name in self:
            self.send(name)

    def on_set(self, message):
        """An unknown name or the wrong type gets no answer."""
        name, value = message.param_id, message.param_value
        if name in self and message.param_type == self._kind(name):
            if message.param_type == _INT32:
                (value,) = struct.unpack("<i", struct.pack("<f", value))
            self[name] = value
            self.send(name)

    def _kind(self, name):
        return _INT32 if isinstance(self[name], int) else _REAL32
