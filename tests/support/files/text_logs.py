"""One flight, as each program that writes a text log would write it.

It heads east at 4 m/s and north at 3 m/s, and climbs 1 m/s from 20 m above a take-off at 100 m.
"""

import io
import zipfile

import numpy as np
import trimesh
from pyproj import Geod

from skytwin_core.geometry.georeference import Georeference
from skytwin_scene.scene_file import SceneFile
from tests.support import samples

TAKEOFF = (46.5, 7.25, 100.0)
T_S = np.arange(8.0)
ENU_M = np.column_stack([4 * T_S, 3 * T_S, 20 + T_S])
FOOT_M = 0.3048


def degrees(east_m, north_m, origin=TAKEOFF):
    """Return the latitude and longitude of a point east and north of an origin."""
    bearing_deg, far_m = np.degrees(np.arctan2(east_m, north_m)), np.hypot(east_m, north_m)
    longitude, latitude, _ = Geod(ellps="WGS84").fwd(origin[1], origin[0], bearing_deg, far_m)
    return round(latitude, 8), round(longitude, 8)


def rows(template, t_s=T_S, enu_m=ENU_M):
    """Return a template, filled in for each moment of the flight."""
    text = ""
    for number, (t, (e, n, h)) in enumerate(zip(t_s, enu_m, strict=True), start=1):
        (lat, lon), alt = degrees(e, n), h + TAKEOFF[2]
        values = {"t": t, "ms": round(1000 * t), "e": e, "n": n, "h": h, "down": -h, "alt": alt}
        values |= {"lat": lat, "lon": lon, "h_ft": h / FOOT_M, "alt_ft": alt / FOOT_M}
        clock = f"00:{t // 60:02.0f}:{t % 60:06.3f}"
        cue = f"{number}\n{clock} --> {clock}".replace(".", ",")
        text += template.format(**values, when=f"2026-01-31T{clock}Z", cue=cue) + "\n"
    return text


def srt(cue, *flight):
    return rows("{cue}\n" + cue + "\n", *flight)


def kml(content):
    spaces = 'xmlns="http://www.opengis.net/kml/2.2" xmlns:gx="http://www.google.com/kml/ext/2.2"'
    return f'<?xml version="1.0"?>\n<kml {spaces}><Document>\n{content}</Document></kml>\n'


def gpx(content):
    space = 'xmlns="http://www.topografix.com/GPX/1/1"'
    return f'<?xml version="1.0"?>\n<gpx version="1.1" {space}>\n{content}</gpx>\n'


def kmz(text=None):
    with zipfile.ZipFile(file := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("doc.kml", text or SAMPLES["track.kml"])
    return file.getvalue()


GPX_POINT = '<trkpt lat="{lat}" lon="{lon}"><ele>{alt}</ele><time>{when}</time></trkpt>'
MAVIC_3 = (
    '<font size="28">FrameCnt: 1, DiffTime: 33ms\n2026-01-31 12:00:00.000\n[iso: 100] '
    "[focal_len: 24.00] [latitude: {lat}] [longitude: {lon}] [rel_alt: {h} abs_alt: {alt}] </font>"
)
AIRSIM = "VehicleName\tTimeStamp\tPOS_X\tPOS_Y\tPOS_Z\tQ_W\tQ_X\tQ_Y\tQ_Z\tImageFile\n"
SAMPLES = {
    "DJI_0001.SRT": srt(MAVIC_3),
    "track.gpx": gpx(f"<trk><trkseg>\n{rows(GPX_POINT)}</trkseg></trk>"),
    "track.kml": kml(
        "<Placemark><gx:Track><altitudeMode>absolute</altitudeMode>\n"
        + rows("<when>{when}</when>")
        + rows("<gx:coord>{lon} {lat} {alt}</gx:coord>")
        + "</gx:Track></Placemark>"
    ),
    "airsim_rec.txt": AIRSIM + rows("Drone1\t{ms}\t{n}\t{e}\t{down}\t1\t0\t0\t0\t"),
    "poses.tum": rows("{t} {e} {n} {h} 0 0 0 1"),
    "euroc.csv": "#timestamp [ns], p_RS_R_x [m], p_RS_R_y [m], p_RS_R_z [m], q_RS_w [], "
    "q_RS_x [], q_RS_y [], q_RS_z []\n" + rows("{ms}000000,{e},{n},{h},1,0,0,0"),
    "record.csv": "sep=,\nCUSTOM.updateTime [local],OSD.flyTime,OSD.flyTime [s],OSD.latitude,"
    "OSD.longitude,OSD.height [ft],OSD.altitude [ft],OSD.yaw,OSD.flycState,HOME.latitude\n"
    + rows("1:02:03.4 PM,0m {t}s,{t},{lat},{lon},{h_ft},{alt_ft},5,P-GPS,46.5"),
}


def write_site(folder, *parts):
    """Write a scene about the take-off. By default it is level ground, which is at z = -60."""
    ground = parts or [samples.box((-80, -80, -60.1), (80, 80, -60))]
    trimesh.util.concatenate(ground).export(folder / "mesh.ply")
    crs = f"+proj=aeqd +lat_0={TAKEOFF[0]} +lon_0={TAKEOFF[1]} +datum=WGS84"
    georeference = Georeference(crs, (0.0, 0.0, TAKEOFF[2] + 60))
    SceneFile(name="site", mesh="mesh.ply", georeference=georeference).write(folder / "scene.toml")
    return folder


def write(folder, name, content):
    (folder / name).write_bytes(content.encode() if isinstance(content, str) else content)
    return folder / name
