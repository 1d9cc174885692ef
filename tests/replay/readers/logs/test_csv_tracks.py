"""CSV tracks as people save them."""

import math
import re

import numpy as np
import pytest

import skytwin
from tests.support.files.logs import episodes_at, events

CLEAN = "t_s,x_m,y_m,z_m,yaw_rad\n0,1.5,-2,3,0\n0.5,1200.25,-2,3,1.5707963\n"
ALIKE = {
    "clean": CLEAN,
    "decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "quoted decimal commas": 't,x,y,z,yaw_deg\n0,"1,5",-2,3,0\n"0,5","1.200,25",-2,3,90',
    "title and blank rows": "Flight 7, Tuesday\n\n" + CLEAN.replace("\n", ",\r\n,,,\r\n"),
    "tabs and capitals": CLEAN.replace(",", "\t").upper(),
    "spaces and a hash": "# " + CLEAN.replace(",", "  "),
    "units": "Yaw (°), Z [cm], Pos X, Pos Y, Time (ms)\n0,300,1.5,−2,0\n90,300,1200.25,−2,500\n",
    "run together": "TimeUS,PosX,PosY,PosZ,YawDeg\n0,1.5,-2,3,0\n5e5,1200.25,-2,3,90\n",
    "compass": "time,north,east,down,yaw_deg\n0,-2,1.5,-3,90\n0.5,-2,1200.25,-3,0\n",
    "heading": "time,x,y,z,heading (deg)\n00:00:00,1.5,-2,3,90\n00:00:00.5,1200.25,-2,3,0\n",
    "dates": "time,x,y,z,qx,qy,qz,qw\n2026-01-31T23:59:59.5Z,1.5,-2,3,0,0,0,1\n"
    "2026-02-01T00:00:00Z,1200.25,-2,3,0,0,1,1\n",
    "one day": "t,x,y,z,yaw°\n1/2/26 0:00:00,1.5,-2,3,0\n1/2/26 0:00:00.5,1200.25,-2,3,90\n",
    **{
        f"midnight, {before}": f"t,x,y,z,yaw°\n{before},1.5,-2,3,0\n{after},1200.25,-2,3,90\n"
        for before, after in [
            ("31/01/2026 23:59:59.5", "01/02/2026 00:00:00"),
            ("01.02.2026 23:59:59.5", "02.02.2026 00:00:00"),
            ("2/1/26 11:59:59.5 PM", "2/2/26 12:00:00 AM"),
            ("23:59:59.5", "00:00:00"),
        ]
    },
    "spreadsheet days": "t,x,y,z,yaw°\n46095,1.5,-2,3,0\n46095.000005787037,1200.25,-2,3,90\n",
    "a row of units": "t,x,y,z,yaw\nms,m,m,[mm],deg\n0,1.5,-2,3000,0\n500,1200.25,-2,3000,90\n",
    "units twice": "t_s,x_m,y,z_m,yaw_deg\ns,m,m,[m],-\n0,1.5,-2,3,0\n0.5,1200.25,-2,3,90\n",
    "unix": "timestamp,x,y,z,yaw_deg\n1700000000000,1.5,-2,3,0\n1700000000500,1200.25,-2,3,90\n",
}


def read(tmp_path, text, encoding="utf-8"):
    (tmp_path / "track.txt").write_bytes(text.encode(encoding))
    return skytwin.read_episode(tmp_path / "track.txt")


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
@pytest.mark.parametrize("form", ALIKE)
def test_an_ordinary_file_reads_like_a_clean_one(tmp_path, form, encoding):
    episode = read(tmp_path, ALIKE[form], encoding)
    track = episode.estimated
    assert track.t_s - track.t_s[0] == pytest.approx([0, 0.5], abs=1e-5)
    assert track.positions_m == pytest.approx(np.array([[1.5, -2, 3], [1200.25, -2, 3]]))
    assert track.yaw_rad == pytest.approx([0, math.pi / 2], abs=1e-6)
    assert episode.notes == ()


def test_latitude_and_longitude_are_metres_about_the_first_fix(tmp_path):
    rows = "0,0,0,0,0\n1,60,10,100,0\n2,60.001,10,100,0\n3,60,10.001,200,90\n"
    track = read(tmp_path, "Time,Latitude,Longitude,Altitude (ft),Yaw (deg)\n" + rows).estimated
    assert track.valid.tolist() == [False, True, True, True]
    # A degree of latitude is 111,412 m there, and one of longitude 55,800 m.
    expected_m = np.array([[0, 0, 0], [0, 111.41, 0], [55.8, 0, 30.48]])
    assert track.positions_m[1:] == pytest.approx(expected_m, abs=0.01)
    assert track.yaw_rad[2:] == pytest.approx([math.pi / 2, 0])


@pytest.mark.parametrize(
    ("text", "doubt"),
    [
        ("t,x,y,z,yaw\n0,0,0,0,0\n1,0,1,0,90\n", "`yaw` names no unit.*degrees"),
        ("t,x,y,z,yaw\n0,0,0,0,0\n1,0,1,0,1.5707963\n", "`yaw` names no unit.*radians"),
        ("t,x,y,z\n0,0,0,0\n1,0,1,0\n", "no heading"),
        ("x,y,z,yaw_deg\n0,0,0,0\n0,1,0,90\n", "five a second"),
        ("t,x,y,z,yaw_deg\n0,0,0,0,0\n1,0,1,0,90\n2,0,", "cut off"),
    ],
)
def test_what_had_to_be_assumed_is_said(tmp_path, text, doubt):
    episode = read(tmp_path, text)
    assert episode.estimated.yaw_rad[-1] == pytest.approx(math.pi / 2)
    assert re.search(doubt, " ".join(episode.notes))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("t,x,y,z\n0,1,2,3\n1,one,2,3\n", "line 3: `one` in `x` is not a number"),
        ("t,x,y,z\n0,1,5,2,3\n", "line 2: 5 cells.*semicolons"),
        ("t;x;y;z\n0;1.234;2;3\n", "line 2: `1.234` in `x` could have decimals or thousands"),
        ("t;x;y;z\n0;1.5;2,5;3\n", "decimal comma, and others a point"),
        ("t,x,y,z\n0,1,2,3\n100,1,2,3\n", "rises by 100 a row.*time_ms"),
        ("t,x,y,z\n1,1,2,3\n2,1,2,3\n0,1,2,3\n", "line 4: `0` in `t` is earlier"),
        ("t,x,y,z\n01/02/2026 23:59:59,1,2,3\n32/13/2026 0:00:00,1,2,3\n", "is not a time"),
        ("t,lat,lon,alt\n0,120,30,3\n", "is no latitude"),
        ("t,x,y\n0,1,2\n", "no column gives the height"),
        ("t,x,y,z\n", "no rows"),
        ("timestamp,x,y,z,xy_valid\n0,1,2,3,1\n", "Open the ULog"),
    ],
)
def test_a_doubt_that_would_change_the_flight_stops_the_reading(tmp_path, text, message):
    with pytest.raises(skytwin.SkyTwinError, match=message):
        read(tmp_path, text)


def test_empty_cells_resets_and_modes_are_marks(tmp_path):
    text = "t,x,y,z,reset,mode\n0,0,0,0,0,Hold\n1,,,,0,Hold\n2,9,0,0,TRUE,=Land\n"
    (tmp_path / "a.csv").write_text(text)
    (episode,) = episodes_at(tmp_path)
    assert episode.estimated.valid.tolist() == [True, False, True]
    assert episode.estimated.resets.tolist() == [False, False, True]
    assert events(episode, "mode") == [(0, "Hold"), (2, "=Land")]


def test_a_column_with_two_units_is_refused(tmp_path):
    with pytest.raises(skytwin.SkyTwinError, match="`x_m` has `cm` below it"):
        read(tmp_path, "t,x_m,y,z\ns,cm,m,m\n0,0,0,0\n1,1,1,1\n")
