"""The synthetic flight of `log_files`, recorded as bags by rosbags' own writers."""

import sqlite3
from contextlib import closing

import numpy as np
from rosbags import rosbag1
from rosbags.rosbag2 import CompressionFormat, CompressionMode, StoragePlugin, Writer
from rosbags.typesys import Stores, get_types_from_msg, get_typestore

from tests.support.files.logs import T_S, UNIX_S, columns_of, enu_m, geodetic, px4_topics

HEADER = "std_msgs/Header header, "
DEFINITIONS = {
    "px4_msgs/msg/VehicleLocalPosition": (
        "uint64 timestamp, uint64 timestamp_sample, bool xy_valid, bool z_valid, bool v_xy_valid, "
        "bool v_z_valid, float32 x, float32 y, float32 z, float32[2] delta_xy, "
        "uint8 xy_reset_counter, float32 delta_z, uint8 z_reset_counter, float32[9] others, "
        "float64 ref_lat, float64 ref_lon, float32 ref_alt"
    ),
    "px4_msgs/msg/VehicleAttitude": "uint64 timestamp, uint64 timestamp_sample, float32[4] q",
    "px4_msgs/msg/VehicleOdometry": (
        "uint64 timestamp, uint64 timestamp_sample, uint8 pose_frame, float32[3] position, "
        "float32[4] q, float32[15] others, uint8 reset_counter"
    ),
    "px4_msgs/msg/VehicleStatus": (
        "uint8 ARMING_STATE_ARMED=2, uint64 timestamp, uint64 armed_time, uint64 takeoff_time, "
        "uint8 arming_state, uint8 latest_arming_reason, uint8 latest_disarming_reason, "
        "uint64 nav_state_timestamp, uint8 nav_state_user_intention, uint8 nav_state, "
        "float64 others, bool failsafe"
    ),
    "px4_msgs/msg/ActuatorArmed": "uint64 timestamp, bool armed, bool kill, bool termination",
    "px4_msgs/msg/MavlinkLog": "uint64 timestamp, char[127] text, uint8 severity",
    "mavros_msgs/msg/State": HEADER
    + "bool connected, bool armed, bool guided, bool manual_input, string mode, "
    "uint8 system_status",
    "mavros_msgs/msg/StatusText": HEADER + "uint8 severity, string text",
    "mavros_msgs/msg/PositionTarget": HEADER
    + "uint8 coordinate_frame, uint16 type_mask, geometry_msgs/Point position, "
    "geometry_msgs/Vector3 velocity, geometry_msgs/Vector3 acceleration_or_force, float32 yaw, "
    "float32 yaw_rate",
    "psdk_interfaces/msg/PositionFused": HEADER
    + "geometry_msgs/Point position, uint8 x_health, uint8 y_health, uint8 z_health",
    "psdk_interfaces/msg/FlightStatus": HEADER + "uint8 flight_status",
    "psdk_interfaces/msg/DisplayMode": HEADER + "uint8 display_mode",
}
STORE = get_typestore(Stores.ROS2_HUMBLE)
ROS1_STORE = get_typestore(Stores.ROS1_NOETIC)
ROS1_STORE.register(
    get_types_from_msg("geometry_msgs/TransformStamped[] transforms", "tf2_msgs/msg/TFMessage")
)
for _kind, _text in DEFINITIONS.items():
    for _store in (STORE, ROS1_STORE):
        _store.register(get_types_from_msg(_text.replace(", ", "\n"), _kind))


def make(kind, **given):
    """A message that is zero except where a nested dictionary says otherwise."""
    values = {}
    for name, (_, what) in STORE.fielddefs[kind][1]:
        if isinstance(what, str):
            values[name] = make(what, **given.get(name, {}))
        elif isinstance(what[0], str):
            values[name] = given.get(name, "" if what[0] == "string" else 0)
        elif isinstance(what[0][1], str):
            values[name] = given.get(name, [])
        else:
            dtype = what[0][1][0].replace("char", "uint8")
            values[name] = np.array(given.get(name, np.zeros(what[1])), dtype)
    return STORE.types[kind](**values)


def stamped(kind, fields_at, t_s=T_S, frame="map"):
    """(time, message) rows, where `fields_at` takes a row's number."""
    stamps = (divmod(round(at_s * 1e9), 10**9) for at_s in t_s)
    headers = ({"stamp": {"sec": s, "nanosec": ns}, "frame_id": frame} for s, ns in stamps)
    return [(t_s[n], make(kind, header=h, **fields_at(n))) for n, h in enumerate(headers)]


def xyz(values):
    return dict(zip("xyz", values, strict=True))


def poses(positions_m=None, odometry=False, wxyz=(1, 0, 0, 0), frame="map"):
    positions_m = enu_m() if positions_m is None else positions_m

    def fields(row):
        pose = {"position": xyz(positions_m[row]), "orientation": xyz(wxyz[1:]) | {"w": wxyz[0]}}
        return {"pose": {"pose": pose} if odometry else pose}

    kind = "nav_msgs/msg/Odometry" if odometry else "geometry_msgs/msg/PoseStamped"
    return stamped(kind, fields, frame=frame)


def fixes(status=0):
    rows = [dict(zip(("latitude", "longitude", "altitude"), f, strict=True)) for f in geodetic()]
    return stamped("sensor_msgs/msg/NavSatFix", lambda n: rows[n] | {"status": {"status": status}})


def px4(topics=None, pattern="/fmu/out/{}"):
    recorded = {}
    for name, fields in (topics or px4_topics()).items():
        kind, columns = f"px4_msgs/msg/{name.title().replace('_', '')}", columns_of(fields)
        rows = ({k: c[row].tolist() for k, c in columns.items()} for row in range(len(T_S)))
        recorded[pattern.format(name)] = list(
            zip(T_S, (make(kind, **r) for r in rows), strict=True)
        )
    return recorded


def write_bag(folder, topics, storage="mcap"):
    """Return the file in the folder.

    `humble` is SQLite without message definitions. A second word asks for compression: `file` or
    `message`, or for `ros1`, `bz2` or `lz4`.
    """
    storage, _, compression = storage.partition(" ")
    if storage == "ros1":
        return _write_ros1(folder, topics, compression)
    plugin = StoragePlugin.MCAP if storage == "mcap" else StoragePlugin.SQLITE3
    writer = Writer(folder, version=9, storage_plugin=plugin)
    if compression:
        writer.set_compression(CompressionMode[compression.upper()], CompressionFormat.ZSTD)
    with writer:
        rows = []
        for name, messages in topics.items():
            connection = writer.add_connection(name, messages[0][1].__msgtype__, typestore=STORE)
            rows += [(t_s, connection, message) for t_s, message in messages]
        for t_s, connection, message in sorted(rows, key=lambda row: row[0]):
            content = STORE.serialize_cdr(message, connection.msgtype)
            writer.write(connection, UNIX_S * 10**9 + round(t_s * 1e9), content)
    (file,) = (path for path in folder.iterdir() if path.suffix != ".yaml")
    if storage == "humble":
        with closing(sqlite3.connect(file)) as database:
            database.execute("DROP TABLE message_definitions")
    return file


def _write_ros1(folder, topics, compression):
    folder.mkdir(parents=True)
    writer = rosbag1.Writer(file := folder / f"{folder.name}.bag")
    writer.chunk_threshold = 4000
    if compression:
        writer.set_compression(writer.CompressionFormat[compression.upper()])
    with writer:
        rows = []
        for name, messages in topics.items():
            kind = messages[0][1].__msgtype__
            connection = writer.add_connection(name, kind, typestore=ROS1_STORE)
            rows += [(t_s, connection, message) for t_s, message in messages]
        for t_s, connection, message in sorted(rows, key=lambda row: row[0]):
            kind = connection.msgtype
            content = STORE.cdr_to_ros1(STORE.serialize_cdr(message, kind), kind)
            writer.write(connection, UNIX_S * 10**9 + round(t_s * 1e9), content)
    return file


def write_msgs(folder, definitions=DEFINITIONS):
    folder.mkdir()
    for kind, text in definitions.items():
        lines = "".join(f"{field}  # A comment.\n" for field in text.split(", "))
        (folder / f"{kind.rpartition('/')[2]}.msg").write_text(lines)
    return folder
