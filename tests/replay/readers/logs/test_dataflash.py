"""DataFlash logs of a synthetic flight."""

import numpy as np
import pytest

import skytwin
from skytwin_replay.readers.logs.dataflash.reader import read_dataflash
from tests.support.files.dataflash import flight, write
from tests.support.files.logs import HOME, T_S, cut, enu_m, episodes_at, events, ned_m


@pytest.mark.parametrize("as_text", [False, True])
def test_it_is_east_north_and_up_about_the_estimators_origin(tmp_path, as_text):
    rows = [*flight(), (9, "MSG", "Reached, at last")]
    (episode,) = episodes_at(path := write(tmp_path / "00000007", rows, as_text))
    assert episode.estimated.t_s == pytest.approx(T_S)
    assert episode.estimated.positions_m == pytest.approx(enu_m(), abs=0.02)
    assert episode.estimated.yaw_rad == pytest.approx(0, abs=1e-6)
    assert episode.scored_span_s == (2, 24)
    assert events(episode, "mode") == [(0.1, "Guided"), (17, "Land")]
    assert events(episode, "message")[-1] == (9, "Reached, at last")
    assert episode.metadata.log.origin.frame.origin == pytest.approx(HOME)
    assert episode.metadata.log.source == "ArduCopter 4.5.7 DataFlash log"
    assert read_dataflash([path])[0].parameters == {"WPNAV_SPEED": 750}


def test_a_log_that_opens_at_arming_is_armed_from_its_start(tmp_path):
    rows = [row for row in flight() if row[1:] != ("ARM", 1)]
    (episode,) = episodes_at(write(tmp_path / "log", rows))
    assert episode.scored_span_s == (-np.inf, 24)


def test_indoors_the_estimators_first_core_gives_the_position(tmp_path):
    rows = [row for row in flight() if row[1] not in ("POS", "ORGN")]
    for core in (0, 1):
        rows += [(t, "XKF1", core, *(at + core)) for t, at in zip(T_S, ned_m(), strict=True)]
    (episode,) = episodes_at(write(tmp_path / "log", rows))
    assert episode.estimated.positions_m == pytest.approx(enu_m(), abs=1e-5)


@pytest.mark.parametrize("record", ["PSC", "GUIP"])
def test_setpoints_are_kept(tmp_path, record):
    rows = flight()
    for t_s, at_m, to_m in zip(T_S, ned_m(), ned_m() + np.array([1, 2, -3]), strict=True):
        if record == "GUIP":
            rows.append((t_s, "GUIP", 3, *(to_m * [100, 100, -100]), 0))
        else:
            rows += [(t_s, f"PSC{axis}", to_m[n], at_m[n]) for n, axis in enumerate("NED")]
    (episode,) = episodes_at(write(tmp_path / "log", rows))
    assert episode.commanded.positions_m == pytest.approx(enu_m() + np.array([2, 1, 3]), abs=0.02)


@pytest.mark.parametrize(
    ("row", "cause", "words"),
    [
        (("ERR", 6, 1), "safety_stop", "battery failsafe"),
        (("ERR", 6, 0), "none", "no fault logged"),
        (("ERR", 12, 1), "crash", "reported a crash"),
        (("ERR", 25, 1), "vehicle_failure", "failure of the vehicle"),
        (("MODE", 6, 6, 3), "safety_stop", "switched to Return"),
    ],
)
def test_error_codes_give_the_verdict(tmp_path, row, cause, words):
    (result,) = skytwin.score(write(tmp_path / "log", [*flight(), (12, *row)]))
    assert result.diagnosis.cause == cause
    assert words in result.diagnosis.summary


@pytest.mark.parametrize("as_text", [False, True])
def test_a_cut_off_log_opens_as_far_as_it_goes(tmp_path, as_text):
    (episode,) = episodes_at(cut(write(tmp_path / "log", as_text=as_text)))
    assert 15 < episode.estimated.t_s[-1] < 19
    assert not episode.finished


def test_a_log_from_before_2015_is_named(tmp_path):
    path = write(tmp_path / "log", as_text=True)
    path.write_text(path.read_text().replace("TimeUS", "TimeMS"))
    with pytest.raises(skytwin.SkyTwinError, match=r"DataFlash log from before .* tlog"):
        skytwin.score(path)


def test_it_reads_on_after_damage(tmp_path):
    content = write(tmp_path / "log").read_bytes()
    (tmp_path / "log").write_bytes(content[:6000] + b"\xa3\x95\xf0" * 9 + content[6000:])
    (episode,) = episodes_at(tmp_path / "log")
    assert episode.estimated.t_s[-1] == pytest.approx(26)
    assert "damaged" in episode.notes[0]
