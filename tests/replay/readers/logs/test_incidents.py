"""The same flight, with the same incident, gets the same verdict in every kind of log."""

import math
from dataclasses import dataclass, field

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

import skytwin
from skytwin_core.geometry.transforms import yaw_from_wxyz
from skytwin_replay.readers.logs import clocks
from skytwin_viewer.report.contents import outcome_of
from tests.support.files import bags, dataflash
from tests.support.files.logs import HOME, T_S, Tlog, episodes_at, px4_topics, write_ulog


def north_m(t_s=T_S):
    return np.interp(t_s, [7, 17], [0, 20])


def up_m(falls_at_s=None):
    """It climbs to 15 m by 7 s, and lands by 23 s unless it falls."""
    if falls_at_s is None:
        return np.interp(T_S, [2.5, 7, 17, 23], [0, 15, 15, 0])
    fallen_m = 9.81 / 2 * (T_S - falls_at_s).clip(min=0) ** 2
    return (np.interp(T_S, [2.5, 7], [0, 15]) - fallen_m).clip(min=0)


@dataclass
class Flown:
    up_m: np.ndarray = field(default_factory=up_m)
    north_m: np.ndarray = field(default_factory=north_m)
    armed_s: tuple = (2, 24)
    said: tuple = ()
    step_s: float = 0.0
    """How far the autopilot's clock steps at 12 s."""
    pitch_deg: np.ndarray = field(default_factory=lambda: 0 * T_S)

    def clock(self, t_s):
        return t_s + self.step_s * (t_s >= 12)

    @property
    def armed(self):
        return (self.armed_s[0] <= T_S) & (self.armed_s[1] > T_S)

    @property
    def ned_m(self):
        return np.column_stack([self.north_m, 0 * T_S, -self.up_m])

    @property
    def px4(self):
        topics = px4_topics(self.ned_m)
        turns = Rotation.from_euler("y", self.pitch_deg[:, None], degrees=True)
        topics["vehicle_attitude"]["q"] = turns.as_quat(scalar_first=True)
        topics["vehicle_status"] |= {"arming_state": 1 + self.armed, "nav_state": 2}
        stamps_us = np.rint(self.clock(T_S) * 1e6).astype(int)
        return {name: fields | {"timestamp": stamps_us.copy()} for name, fields in topics.items()}


def as_ulog(path, flown):
    said = [(flown.clock(t_s), text.encode()) for t_s, text in flown.said]
    return write_ulog(path, flown.px4, said)


def as_tlog(path, flown):
    tlog = Tlog()
    for row, t_s in enumerate(T_S):
        boot_ms = round(flown.clock(t_s) * 1000)
        tlog.send(t_s, "attitude", boot_ms, 0, math.radians(flown.pitch_deg[row]), 0, 0, 0, 0)
        tlog.send(t_s, "local_position_ned", boot_ms, *flown.ned_m[row], 0, 0, 0)
        tlog.send(t_s, "heartbeat", 2, 3, 128 * int(flown.armed[row]), 5, 4)
    for t_s, text in flown.said:
        tlog.send(t_s, "statustext", 2, text.encode())
    return tlog.write(path)


def as_dataflash(path, flown):
    fixes = np.column_stack([flown.north_m / 111_178, 0 * T_S, flown.up_m]) + HOME
    armed_s = [t_s for t_s in flown.armed_s if t_s < T_S[-1]]
    rows = [row for row in dataflash.flight(fixes, armed_s) if row[1] not in ("ATT", "MODE")]
    rows += [(t_s, "ATT", 0, pitch, 0) for t_s, pitch in zip(T_S, flown.pitch_deg, strict=True)]
    rows += [(t_s, "MSG", text) for t_s, text in flown.said]
    rows += [(0.1, "PARM", "LOG_DISARMED", 1), (0.1, "MODE", 5, 5, 1)]
    return dataflash.write(path, rows, clock=flown.clock)


def as_px4_bag(path, flown):
    topics = bags.px4(flown.px4)
    for t_s, text in flown.said:
        said = bags.make("px4_msgs/msg/MavlinkLog", text=list(text.encode().ljust(127, b"\0")))
        topics.setdefault("/fmu/out/mavlink_log", []).append((t_s, said))
    return bags.write_bag(path, topics)


def as_mavros_bag(path, flown):
    def pose(row):
        x, y, z, w = Rotation.from_euler("ZY", [90, -flown.pitch_deg[row]], degrees=True).as_quat()
        position = bags.xyz([0, flown.north_m[row], flown.up_m[row]])
        return {"pose": {"position": position, "orientation": bags.xyz([x, y, z]) | {"w": w}}}

    poses = bags.stamped("geometry_msgs/msg/PoseStamped", pose, flown.clock(T_S))
    topics = {
        "/mavros/local_position/pose": [(t, m) for t, (_, m) in zip(T_S, poses, strict=True)],
        "/mavros/state": bags.stamped(
            "mavros_msgs/msg/State", lambda row: {"armed": flown.armed[row], "mode": "POSCTL"}
        ),
    }
    for t_s, text in flown.said:
        said = bags.make("mavros_msgs/msg/StatusText", text=text)
        topics.setdefault("/mavros/statustext/recv", []).append((t_s, said))
    return bags.write_bag(path, topics, "ros1")


def as_csv(path, flown, every=1):
    rows = np.column_stack([T_S, flown.ned_m])[::every]
    np.savetxt(path, rows, "%.3f", ",", header="time,north,east,down", comments="")
    return path


@pytest.fixture(params=[as_ulog, as_tlog, as_dataflash, as_px4_bag, as_mavros_bag])
def scored(request, tmp_path):
    def score(flown, **options):
        (result,) = skytwin.score(request.param(tmp_path / "log", flown), **options)
        return result

    return score


@pytest.fixture
def route(tmp_path):
    (path := tmp_path / "route.csv").write_text("x,y,z,yaw_deg\n0,0,15,90\n0,20,15,90\n")
    return path


@pytest.mark.parametrize(
    ("said", "disarmed_s", "cause", "t_s", "words"),
    [
        ((12, "Kill engaged"), 17, "motors_stopped", 12, "kill switch"),
        ((12, "Flight termination active"), 17, "motors_stopped", 12, "terminated"),
        ((12, "Disarming motors"), 12, "motors_stopped", 12, "disarmed in the air"),
        ((16, "Crash: Disarming: AngErr=160>30"), 16, "crash", 16, "reported a crash"),
    ],
)
def test_what_brought_it_down_is_named(scored, said, disarmed_s, cause, t_s, words):
    result = scored(Flown(up_m(falls_at_s=12), armed_s=(2, disarmed_s), said=[said]))
    diagnosis = result.diagnosis
    assert (result.success, diagnosis.cause, diagnosis.layer) == (False, cause, None)
    assert diagnosis.t_s == pytest.approx(t_s, abs=0.01)
    assert words in diagnosis.summary
    assert f"“{said[1]}”" in diagnosis.summary


def test_a_kill_switch_after_landing_is_no_fault(scored):
    result = scored(Flown(said=[(23.5, "Kill engaged")]))
    assert (result.diagnosis.cause, result.diagnosis.findings) == ("none", ())
    assert "no fault logged" in result.diagnosis.summary


def test_an_end_in_the_air_is_neither_a_pass_nor_a_failure(scored):
    result = scored(Flown(np.interp(T_S, [2.5, 7], [0, 15]), 3 * (T_S - 7).clip(0), (2, 99)))
    assert (result.success, result.diagnosis.cause) == (None, "ended_in_air")
    assert "15.0 m above its take-off, moving at 3.0 m/s" in result.diagnosis.summary
    assert outcome_of(result) is None


def test_a_log_that_was_never_armed_is_not_judged(scored, route):
    result = scored(Flown(up_m(falls_at_s=12), armed_s=(99, 99)), reference=route)
    assert (result.success, result.diagnosis.cause) == (None, "none")
    assert "never armed" in result.diagnosis.summary


@pytest.mark.parametrize("step_s", [-4, 6])
def test_a_step_of_the_clock_is_only_a_note(scored, step_s):
    result = scored(Flown(step_s=step_s))
    assert (result.diagnosis.cause, result.diagnosis.findings) == ("none", ())
    assert result.duration_s == pytest.approx(22, abs=0.11)
    assert f"by {abs(step_s)}.0 s, 12 s into the log" in result.notes[0]


def test_a_tailsitter_faces_the_way_it_cruises(scored, route):
    result = scored(
        Flown(pitch_deg=np.interp(T_S, [7, 8, 16, 17], [0, -93, -93, 0])), reference=route
    )
    assert result.diagnosis.cause == "none"


@pytest.mark.parametrize("pitch_deg", [90, -90])
@pytest.mark.parametrize("bank_deg", [0, 25, -50])
def test_a_body_on_its_end_keeps_its_heading_as_it_banks(pitch_deg, bank_deg):
    turn = Rotation.from_euler("ZXY", [40, bank_deg, pitch_deg], degrees=True)
    assert math.degrees(yaw_from_wxyz(turn.as_quat(scalar_first=True))) == pytest.approx(40)


def test_with_a_pilot_at_the_sticks_no_policy_is_blamed(scored, route):
    result = scored(Flown(north_m=-north_m()), reference=route)
    assert (result.success, result.diagnosis.layer) == (False, None)


@pytest.fixture
def ground(tmp_path):
    corners = "".join(f"v {x} {y} 0\n" for x in (-50, 50) for y in (-50, 50))
    (ground := tmp_path / "ground.obj").write_text(f"{corners}f 1 3 2\nf 2 3 4\n")
    return ground


@pytest.mark.parametrize(("disarmed_s", "collision"), [(12, True), (25, None)])
def test_the_fall_after_a_disarm_is_checked_as_far_as_it_is_logged(
    tmp_path, ground, disarmed_s, collision
):
    flown = Flown(up_m(falls_at_s=disarmed_s), armed_s=(2, disarmed_s))
    (result,) = skytwin.score(as_ulog(tmp_path / "log", flown), scene=ground)
    assert (result.diagnosis.cause, result.metrics["collision"]) == ("motors_stopped", collision)


def test_the_kill_switch_and_not_the_ground_is_the_cause(tmp_path, ground):
    topics = Flown(up_m(falls_at_s=12)).px4
    topics["actuator_armed"] = {"manual_lockdown": T_S >= 12}
    (result,) = skytwin.score(write_ulog(tmp_path / "log", topics), scene=ground)
    diagnosis = result.diagnosis
    assert (diagnosis.cause, diagnosis.t_s, diagnosis.layer) == ("motors_stopped", 12, None)
    assert result.metrics["collision"] is True
    assert "collision" in [finding.kind for finding in diagnosis.findings]


def test_a_heartbeat_alone_shows_stopped_motors(tmp_path):
    flown = Flown(up_m(falls_at_s=12))
    tlog = Tlog().fly(flown.ned_m, beat=lambda t_s: (12, 3 << 16, 8 if t_s > 12 else 4))
    (result,) = skytwin.score(tlog.write(tmp_path / "log"))
    assert "kill switch or a flight termination" in result.diagnosis.summary


@pytest.mark.parametrize("every", [1, 2])
def test_a_free_fall_shows_in_a_bare_track(tmp_path, every):
    noisy_m = up_m(falls_at_s=12) + np.random.default_rng(0).normal(0, 0.02, len(T_S))
    (result,) = skytwin.score(as_csv(tmp_path / "a.csv", Flown(noisy_m), every))
    assert (result.success, result.diagnosis.cause) == (False, "crash")
    assert result.diagnosis.t_s == pytest.approx(12, abs=0.3)
    assert "free fall at" in result.diagnosis.summary


@pytest.mark.parametrize(
    ("heights_m", "findings"),
    [
        (np.interp(T_S, [2.5, 7, 12, 14], [0, 15, 15, 0]), []),
        (up_m(falls_at_s=12) + np.interp(T_S, [14, 17, 22], [0, 8, 0]), ["dive"]),
    ],
    ids=["fast descent", "dive"],
)
def test_coming_down_fast_under_control_is_no_crash(tmp_path, heights_m, findings):
    (result,) = skytwin.score(as_csv(tmp_path / "a.csv", Flown(heights_m)))
    assert result.diagnosis.cause == "none"
    assert [finding.kind for finding in result.diagnosis.findings] == findings
    assert "no fault" not in result.diagnosis.summary


def test_a_simulators_heights_may_count_from_its_own_ground(tmp_path):
    topics = px4_topics()
    topics["vehicle_local_position_groundtruth"] = topics["vehicle_local_position"] | {
        "ref_alt": 0.0
    }
    (episode,) = episodes_at(write_ulog(tmp_path / "log", topics))
    assert episode.true.positions_m == pytest.approx(episode.estimated.positions_m, abs=1e-3)


def test_an_estimator_that_is_not_in_use_says_nothing(tmp_path):
    tlog = Tlog().fly()
    tlog.send(1, "ekf_status_report", *[0] * 6)
    (episode,) = episodes_at(tlog.write(tmp_path / "log"))
    assert episode.estimated.valid.all()


@pytest.mark.parametrize(
    "rows",
    [np.r_[:100, 130:260], np.r_[:100, 106:112, 100:106, 112:260], np.r_[:100, 200, 101:260]],
    ids=["silence", "late packets", "one wrong stamp"],
)
def test_what_only_looks_like_a_step_of_the_clock_is_none(rows):
    assert clocks.steps_in(T_S[rows], Flown().ned_m[rows], T_S[np.sort(rows)]) == []
