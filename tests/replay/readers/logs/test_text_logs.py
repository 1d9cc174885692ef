"""The text logs of other programs: AirSim, DJI, GPX, KML, TUM and EuRoC."""

import math
import struct

import av
import numpy as np
import pytest
from typer.testing import CliRunner

import skytwin
from skytwin.cli.main import app
from skytwin.cli.options import inputs
from skytwin_replay.episode.scoring_config import ScoringConfig
from skytwin_replay.readers.logs.gps import srt as subtitles
from skytwin_replay.readers.logs.gps import xml_tracks
from skytwin_viewer.model.episode.observations import images_at
from tests.support import samples
from tests.support.files import text_logs
from tests.support.files.logs import episodes_at
from tests.support.files.text_logs import (
    ENU_M,
    SAMPLES,
    T_S,
    gpx,
    kml,
    rows,
    srt,
    write,
    write_site,
)

PHANTOM = "F/5.6, SS 400, GPS ({lon}, {lat}, 15), HOME (7.25, 46.5, -5.0m), D 9m, H {h}m, H.S 5m/s"
ON_EARTH = {
    **{name: SAMPLES[name] for name in ("DJI_0001.SRT", "track.gpx", "track.kml", "record.csv")},
    "phantom.srt": srt(PHANTOM),
    "feet.srt": srt("GPS ({lon}, {lat}, 15), D 9ft, H {h_ft}ft, H.S 5ft/s"),
    "mavic-pro.srt": srt("HOME(7.25,46.5) 2026.01.31\nGPS({lon},{lat},16) BAROMETER:{h}\nISO:100"),
    "matrice.srt": srt("2026.01.31 12:00:00\nGPS({lat},{lon},0.0M) BAROMETER:{h}M"),
    "mavic-2.srt": srt("[latitude : {lat}] [longtitude : {lon}] [altitude: {alt}] </font>"),
    "points.kml": kml(
        rows(
            "<Placemark><TimeStamp><when>{when}</when></TimeStamp><Point><altitudeMode>"
            "relativeToGround</altitudeMode><coordinates>{lon}, {lat}, {h}</coordinates></Point>"
            "</Placemark>"
        )
    ),
    "track.kmz": text_logs.kmz(),
    "airdata.csv": "time(millisecond),datetime(utc),latitude,longitude,height_above_takeoff(feet),"
    "height_above_ground_at_drone_location(feet),altitude_above_seaLevel(feet)\n"
    + rows("{ms},2026-01-31 12:00:00,{lat},{lon},{h_ft},7,{alt_ft}"),
    "two-clocks.csv": "datetime(utc),time(millisecond),lat,lon,height\n"
    + rows("2026-01-31 12:00:00,{ms},{lat},{lon},{h}"),
    "units.csv": "OSD.flyTime,OSD.latitude,OSD.longitude,OSD.height\ns,-,-,ft\n"
    + rows("{t},{lat},{lon},{h_ft}"),
    "datcon.csv": "Clock:Tick#,Clock:offsetTime,GPS(0):Long,GPS(0):Lat,GPS(0):heightMSL,"
    "IMU_ATTI(0):relativeHeight:C\n" + rows("9,{t},{lon},{lat},{alt},{h}"),
    "ugcs.csv": "Time,cs:altitude_agl,cs:altitude_amsl,fc:altitude_raw,fc:home_latitude,"
    "fc:latitude,fc:longitude\n" + rows("{when},7,{alt},{h},46,{lat},{lon}"),
}


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    return write_site(tmp_path_factory.mktemp("site"))


def replay_of(path, site, **options):
    return inputs.open_runs([[path]], ScoringConfig(), scene=str(site), **options)[0].replay(0)


@pytest.mark.parametrize("name", ON_EARTH)
def test_a_track_on_the_earth_lies_where_it_flew(tmp_path, site, name):
    track = replay_of(write(tmp_path, name, ON_EARTH[name]), site).episode.estimated
    assert track.t_s - track.t_s[0] == pytest.approx(T_S)
    assert track.positions_m == pytest.approx(ENU_M - [0, 0, 60], abs=0.01)


@pytest.mark.parametrize(
    ("name", "yaw_deg"),
    [("airsim_rec.txt", 90), ("poses.tum", 0), ("euroc.csv", 0), ("record.csv", 85)],
)
def test_each_program_has_its_own_axes(tmp_path, name, yaw_deg):
    track = skytwin.read_episode(write(tmp_path, name, SAMPLES[name])).estimated
    assert track.t_s == pytest.approx(T_S)
    assert track.positions_m == pytest.approx(ENU_M, abs=0.01)
    assert np.degrees(track.yaw_rad) == pytest.approx(yaw_deg)


def test_a_cameras_attitude_is_not_the_aircrafts(tmp_path):
    episode = skytwin.read_episode(write(tmp_path, "a", rows("{t} {e} {n} {h} -.5 .5 -.5 .5")))
    assert episode.estimated.yaw_rad == pytest.approx(math.atan2(3, 4))
    assert "a camera's or an IMU's" in episode.notes[0]


@pytest.mark.parametrize(
    "text",
    [
        text_logs.AIRSIM + rows("a\t{ms}\t0\t{e}\t-9\t1\t0\t0\t0\nb\t{ms}\t8\t{e}\t-9\t1\t0\t0\t0"),
        "t,drone,x,y,z\n" + rows("{t},a,{e},0,9") + rows("{t},b,{e},8,9") + "56,Total,0,0,0\n",
        "t,who,x,y,z\n" + rows("{t},a,{e},0,9\n{t},b,{e},80,9"),
        gpx("".join(f"<trk><name>{n}</name>{rows(text_logs.GPX_POINT)}</trk>" for n in "ab")),
    ],
    ids=["AirSim", "one after the other", "an unknown column", "GPX"],
)
def test_several_aircraft_are_several_episodes(tmp_path, text):
    results = skytwin.score(write(tmp_path, "two", text))
    assert [result.name for result in results] == ["two-a", "two-b"]
    for episode in episodes_at(tmp_path / "two"):
        assert np.diff(episode.estimated.positions_m[:, 0]) == pytest.approx(4, abs=0.01)


@pytest.mark.parametrize(
    ("header", "labels"),
    [
        ("uav1_x,uav1_y,uav1_z,uav2_x,uav2_y,uav2_z", ["uav1", "uav2"]),
        ("x1 (m),y1 (m),z1 (m),x2 (m),y2 (m),z2 (m)", ["1", "2"]),
        ("x_droneA,y_droneA,z_droneA,x_droneB,y_droneB,z_droneB", ["dronea", "droneb"]),
        ("x,y,z,/cf2/pose/x,/cf2/pose/y,/cf2/pose/z", ["unnamed", "cf2"]),
    ],
)
def test_aircraft_side_by_side_are_several_episodes(tmp_path, header, labels):
    lines = [f"{t},{t},0,9,{f'0,{2 * t},5' if t < 6 else ',,'}" for t in range(12)]
    file = write(tmp_path, "two.csv", "\n".join([f"time,{header}", *lines, ""]))
    assert {r.name for r in skytwin.score(tmp_path)} == {f"two-{label}" for label in labels}
    for label, end_m in zip(labels, ([11, 0, 9], [0, 10, 5]), strict=True):
        track = skytwin.read_episode(f"{file}#two-{label}").estimated
        assert track.positions_m[-1].tolist() == end_m


@pytest.mark.parametrize("second", ["x,y,z", "x.1,y.1,z.1"])
def test_a_second_position_with_no_name_is_refused(tmp_path, second):
    file = write(tmp_path, "two.csv", f"t,x,y,z,{second}\n" + rows("{t},{e},0,9,{e},8,9"))
    with pytest.raises(skytwin.SkyTwinError, match=r"second position .* column 5"):
        skytwin.score(file)


def test_an_aircraft_with_no_height_is_not_left_out_in_silence(tmp_path):
    text = "t,uav1_x,uav1_y,uav1_z,uav2_x,uav2_y\n" + rows("{t},{e},0,9,{e},8")
    with pytest.raises(skytwin.SkyTwinError, match="`uav2` has no column of heights"):
        skytwin.score(write(tmp_path, "two.csv", text))


@pytest.mark.parametrize("others", ["x_sp,y_sp,z_sp", "x1,y1,x2", "imu1_x,imu1_y,imu1_z"])
def test_other_columns_are_no_second_aircraft(tmp_path, others):
    text = f"t,x,y,z,{others}\n" + rows("{t},{e},0,9,{e},8,9")
    assert len(skytwin.score(write(tmp_path, "one.csv", text))) == 1


@pytest.mark.parametrize(
    ("has_fix", "cause"),
    [
        (lambda t: t >= 5, "none"),
        (lambda t: t % 1 == 0, "none"),
        (lambda t: not 8 < t < 13, "estimator_error"),
    ],
    ids=["before the first fix", "between updates", "lost in flight"],
)
def test_only_a_position_that_was_lost_is_a_fault(tmp_path, has_fix, cause):
    cells = ((t, f"{47 + t * 1e-5},8,0" if has_fix(t) else ",,") for t in np.arange(0, 20, 0.25))
    text = "time,lat,lon,height\n" + "".join(f"{t},{fix}\n" for t, fix in cells)
    (result,) = skytwin.score(write(tmp_path, "one.csv", text))
    assert result.diagnosis.cause == cause


def test_a_heading_in_other_rows_than_the_position_is_held(tmp_path):
    text = "t,x,y,z,yaw_deg\n" + rows("{t},{e},0,9,\n{t}5,,,,90")
    track = skytwin.read_episode(write(tmp_path, "one.csv", text)).estimated
    assert track.valid.all()
    assert track.yaw_rad == pytest.approx(math.pi / 2)


def test_a_short_log_has_its_duration_and_each_reason_once(tmp_path, caplog):
    file = write(tmp_path, "short.csv", "t,x,y,z\n0,0,0,0\n0.2,1,0,0\n0.4,2,0,0\n")
    said = CliRunner().invoke(app, ["score", str(file)]).output + caplog.text
    assert "Flew 2 m in 0.4 s" in said
    assert said.count("no mesh") == 1


def test_a_column_that_only_alternates_does_not_split_a_flight(tmp_path):
    text = "t,camera,x,y,z\n" + rows("{t},left,{e},0,9\n{t}5,right,{e},0.4,9")
    assert len(skytwin.score(write(tmp_path, "one.csv", text))) == 1


def test_an_altitude_that_begins_at_zero_counts_from_the_takeoff(tmp_path, site):
    text = "t,lat,lon,Altitude(feet)\n" + rows("{t},{lat},{lon},{h_ft}", T_S, ENU_M - [0, 0, 20])
    track = replay_of(write(tmp_path, "a.csv", text), site).episode.estimated
    assert track.positions_m[:, 2] == pytest.approx(T_S - 60, abs=0.01)


@pytest.mark.parametrize(("answer", "z_m"), [("takeoff", -40), ("-55", -35), ("sea", -140)])
def test_altitudes_under_the_ground_are_asked_about(tmp_path, site, answer, z_m):
    path = write(tmp_path, "a.srt", srt("[latitude: {lat}] [longitude: {lon}] [altitude: {h}]"))
    with pytest.raises(skytwin.SkyTwinError, match=r'76 m under.*heights_from="takeoff"'):
        skytwin.score(path, scene=site)
    track = replay_of(path, site, heights_from=answer).episode.estimated
    assert track.positions_m[0, 2] == pytest.approx(z_m, abs=0.01)


def test_a_clip_that_begins_in_the_air_counts_from_the_ground_at_its_home(tmp_path):
    hill = [samples.box((-9, -9, -9), (9, 9, 0)), samples.box((9, -9, 0), (90, 90, 8))]
    write_site(tmp_path, *hill)
    path = write(tmp_path, "a.srt", srt(PHANTOM, T_S[4:], ENU_M[4:]))
    assert replay_of(path, tmp_path).episode.estimated.positions_m == pytest.approx(
        ENU_M[4:], abs=0.01
    )


@pytest.mark.parametrize("cue", ["GPS({lon:.4f},{lat:.4f},16) BAROMETER:{h}", text_logs.MAVIC_3])
def test_positions_that_are_held_between_updates_are_no_jumps(tmp_path, cue):
    t_s = np.arange(300) / 30
    held_m = np.floor(t_s * 5)[:, None] / 5 * [15, 0, 0] + np.outer(t_s, [0, 0, 1])
    episode = skytwin.read_episode(write(tmp_path, "a.srt", srt(cue, t_s, held_m)))
    assert not episode.estimated.resets.any()
    assert episode.estimated.positions_m[:, 0] == pytest.approx(15 * t_s, abs=6)


def test_positions_that_are_rounded_to_metres_cannot_show_a_collision(tmp_path, site):
    path = write(tmp_path, "a.srt", srt("GPS({lon:.4f},{lat:.4f},16) BAROMETER:{h}"))
    (result,) = skytwin.score(path, scene=site)
    assert result.metrics["collision"] is None
    assert "rounded" in result.why_unchecked


def test_the_video_beside_subtitles_is_shown_with_the_twin_from_the_gimbal(tmp_path, site):
    with av.open(str(tmp_path / "DJI_0001.MP4"), "w") as container:
        stream = container.add_stream("libx264", 10)
        stream.width, stream.height = 64, 36
        for number in range(80):
            picture = av.VideoFrame.from_ndarray(np.full((36, 64, 3), 3 * number, np.uint8))
            container.mux(stream.encode(picture))
        container.mux(stream.encode())
    cue = PHANTOM + ", F.PRY (0°, 0°, 90°), G.PRY (-{h}°, 0°, 0°)"
    replay = replay_of(write(tmp_path, "DJI_0001.SRT", srt(cue)), site)
    seen = images_at(replay.episode, replay.scene, 5.0)
    assert seen.images["video"].mean() == pytest.approx(150, abs=3)
    assert seen.twins["video"].shape == seen.images["video"].shape
    frame = next(frame for frame in replay.episode.frames if frame.t_s == 5)
    forward = frame.mount.camera_at(replay.episode.estimated.pose_at(5)).rotation_scene_camera[:, 2]
    down_rad = math.radians(25)
    assert forward == pytest.approx([0, math.cos(down_rad), -math.sin(down_rad)], abs=1e-3)


FLAT = "<Placemark><LineString><coordinates>7,46,0 7.1,46,0</coordinates></LineString></Placemark>"
REFUSED = {
    "a DJI flight record.*dji-log": struct.pack("<QHB", 809, 436, 14).ljust(100, b"\0") + b"\x9f",
    "own DAT log.*DatCon": bytes(16) + b"BUILD Jan 31 2026",
    "a video.*SRT": b"\0\0\0\x18ftypmp42",
    "subtitle file that holds no timed positions": srt("[iso : 100] [shutter : 1/240.0]"),
    "give no height": srt("[latitude: {lat}] [longitude: {lon}]"),
    "KML file gives no heights": kml(FLAT),
    "GPX file is not valid XML": SAMPLES["track.gpx"][:-20],
    "point 1 of a GPX track is `7.25 north": SAMPLES["track.gpx"].replace('"46.5"', '"north"'),
    "a DJI waypoint mission": kml('<a xmlns:wpml="http://www.dji.com/wpmz/1.0.2"/>'),
    "a mission, not a flight": "QGC WPL 110\n",
}


@pytest.mark.parametrize("message", REFUSED)
def test_a_refusal_says_what_the_file_is(tmp_path, message):
    with pytest.raises(skytwin.SkyTwinError, match=message):
        skytwin.score(write(tmp_path, "file.txt", REFUSED[message]))


def test_a_folders_maps_missions_and_subtitles_are_no_flights(tmp_path, caplog):
    for number, content in enumerate(
        [kml(FLAT), srt("Hello."), "QGC WPL 110", SAMPLES["track.kml"]]
    ):
        write(tmp_path, str(number), content)
    assert [result.name for result in skytwin.score(tmp_path)] == ["3"]
    assert not caplog.records


def test_what_is_past_a_limit_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(subtitles, "MOST_CUES", 7)
    monkeypatch.setattr(xml_tracks, "MAX_XML_BYTES", 2**20)
    many = "t,drone,x,y,z\n" + "".join(f"0,{n},0,0,0\n" for n in range(1001))
    for content in (srt(PHANTOM), text_logs.kmz(kml(" " * 2**20)), many):
        with pytest.raises(skytwin.SkyTwinError, match="the limit"):
            skytwin.score(write(tmp_path, f"file-{len(content)}", content))


PUBLIC = {
    "airsim/airsim_rec.txt": (235.364, (-0.088, -0.086, 2.831), (-671.027, -9.25, -5.505)),
    "tum/stamped_traj_estimate.txt": (112.2, (0, 0, 0), (-0.143, 0.541, 0.011)),
    "../cases/euroc-and-tum/data.csv": (9.9, (0, 0, 1), (9.9, 0, 1)),
    "../cases/euroc-and-tum/bare.tum": (9.9, (0, 0, 1), (9.9, 0, 1)),
    "../cases/airsim-two-drones/airsim_rec.txt#*2": (19.9, (8, 0, 10), (8, 19.9, 10)),
    "dji/p4_rtk.SRT": (54, (-34.237922, -58.851745, 85.8), (-34.232349, -58.849196, 85.8)),
    "dji/mavic_air2.srt": (0.4, (41.420684, 2.162162, 27.3), (41.420686, 2.162162, 29.2)),
    "dji/ugcs_P4.csv": (106.247, (56.9766312, 24.0739172, 0.357), (56.9766312, 24.0739172, 0.357)),
}


@pytest.mark.parametrize("name", PUBLIC)
def test_a_public_file_has_its_measured_ends(data, name):
    episode = skytwin.read_episode(f"{data}/public/{name}")
    track, origin, (lasts_s, *ends) = episode.estimated, episode.metadata.log.origin, PUBLIC[name]
    assert np.ptp(track.t_s) == pytest.approx(lasts_s, abs=1e-3)
    ends_m = origin.frame.position_enu_m(np.array(ends)) if origin else np.array(ends)
    assert track.positions_m[track.valid][[0, -1]] == pytest.approx(ends_m, abs=0.05)


def test_real_tracks_lie_over_a_real_survey(data):
    beach = data / "public/brighton-beach"
    photos_m = replay_of(beach / "photos.csv", beach).episode.estimated.positions_m[[0, -1]]
    ends_m = np.array([(-51.902, 1.556, 38.309), (32.164, 14.8, 38.509)])
    assert photos_m == pytest.approx(ends_m, abs=0.05)
    climb = replay_of(data / "cases/relative-altitude/flight.csv", beach)
    start_m = climb.episode.estimated.positions_m[:1]
    assert start_m[0, 2] == pytest.approx(climb.scene.mesh.top_z_m(start_m[:, :2])[0], abs=0.01)
