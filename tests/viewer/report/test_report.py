import base64
import io
import re
from dataclasses import replace

import numpy as np
import PIL.Image
import pytest
import shapely

from skytwin_core.utils.errors import SkyTwinError
from skytwin_scene.load import open_scene
from skytwin_scene.splats.formats.ply import write_ply
from skytwin_viewer.model.labels import percent
from skytwin_viewer.model.svg import path
from skytwin_viewer.report import report
from skytwin_viewer.report.contents import contents_of
from skytwin_viewer.report.limits import ReportLimits
from skytwin_viewer.report.map_tiles import Atlas
from tests.support import samples
from tests.support.scenes.splat_samples import splats_at
from tests.viewer.report_runs import cards_in, landings, run_of, write_log


def pieces_of(d):
    numbers = [np.array(re.findall(r"-?\d+", piece), int) for piece in d.split("M")[1:]]
    return [np.cumsum(piece.reshape(-1, 2), axis=0) for piece in numbers]


def colour_at(tiles, x_m, y_m):
    for tile in tiles:
        right, down = (x_m - tile.west_m) / tile.side_m, (tile.north_m - y_m) / tile.side_m
        if 0 <= right < 1 and 0 <= down < 1:
            image = PIL.Image.open(io.BytesIO(base64.b64decode(tile.url.partition(",")[2])))
            return np.array(image.getpixel((int(right * image.width), int(down * image.height))))
    raise AssertionError("no tile covers that place")


def repeated(run, counts):
    rows = np.repeat(range(len(counts)), counts)
    results, sources = (tuple(of[row] for row in rows) for of in (run.results, run.sources))
    return replace(run, results=results, sources=sources)


def test_a_thinned_line_is_short_and_stays_on_its_points():
    angle = np.linspace(0, 20, 20_000)
    points = 20 * angle[:, None] * np.column_stack([np.cos(angle), np.sin(angle)])
    points[7000] += 90
    [drawn] = pieces_of(path(points))
    assert len(drawn) < 200
    assert shapely.distance(shapely.LineString(drawn), shapely.points(points)).max() < 1.6


def test_a_line_breaks_where_it_is_unknown_or_was_not_flown():
    points = np.array([[0, 0], [9, 0], [np.nan, 0], [20, 0], [29, 0], [29, 50], [40, 50]])
    pieces = pieces_of(path(points, np.arange(6) != 4))
    assert [p.tolist() for p in pieces] == [points[k : k + 2].tolist() for k in (0, 3, 5)]


@pytest.mark.parametrize(
    ("share", "text"),
    [(0, "0%"), (1e-5, "<0.1%"), (0.004, "0.4%"), (0.9999, ">99.9%"), (1, "100%")],
)
def test_a_rare_failure_is_not_rounded_away(share, text):
    assert percent(share) == text


def test_the_ground_of_a_mesh_shows_a_block_where_it_stands(tmp_path):
    scene = open_scene(samples.write_yard(tmp_path / "yard"))
    tiles, shows = Atlas(10**6).cover(scene, np.array([-30, -25]), np.array([30, 25]))
    assert shows == "yard, from its mesh"
    mirrored = [colour_at(tiles, *xy_m).sum() for xy_m in [(-15, 13), (15, -13), (-15, -13)]]
    assert colour_at(tiles, 15, 13).sum() > 1.8 * max(mirrored)


@pytest.mark.slow
def test_a_tall_splat_is_drawn_over_its_foot_and_a_stray_one_veils_nothing(tmp_path):
    ground = [(x, y, 0) for x in range(-30, 31) for y in range(-30, 31)]
    tower = [(21, 11, z) for z in np.linspace(30, 60, 100)]
    rgb = [(0, 0, 1)] * len(ground) + [(1, 0, 0)] * len(tower) + [(0, 1, 0)]
    sigmas_m = np.array([0.7] * (len(rgb) - 1) + [50])[:, None]
    write_ply(tmp_path / "s.ply", splats_at([*ground, *tower, (0, 0, 300)], sigmas_m, rgb))
    corner_m = np.array([30, 25])
    tiles, _ = Atlas(10**6).cover(open_scene(tmp_path / "s.ply"), -corner_m, corner_m)
    assert np.abs(colour_at(tiles, 21, 11) - (255, 0, 0)).max() < 50
    assert np.abs(colour_at(tiles, 21, -11) - (0, 0, 255)).max() < 50


def test_maps_share_their_ground_and_go_without_when_the_room_is_spent(tmp_path):
    scene, atlas = open_scene(samples.write_yard(tmp_path / "yard")), Atlas(1)
    first, _ = atlas.cover(scene, np.array([1, 1]), np.array([31, 15]))
    again, _ = atlas.cover(scene, np.array([0.5, 2]), np.array([30, 14]))
    assert again == first != []
    elsewhere, why = atlas.cover(scene, np.array([-50, -50]), np.array([-20, -30]))
    assert (elsewhere, atlas.blurred) == ([], 1)
    assert "left out" in why


def test_a_huge_run_is_counted_in_full_but_only_its_cards_are_read(tmp_path):
    run = repeated(landings(tmp_path, ["faithful", "veering", "hover"]), [9000, 997, 3])
    read = []
    sources = [replace(s, read=lambda s=s: read.append(s) or s.read()) for s in run.sources]
    limits = ReportLimits(rows=40, card_bytes=1, framed_episodes=1)
    page = report([replace(run, sources=tuple(sources))], limits)
    cards = cards_in(page)
    assert len(read) == len(cards) == 12
    assert "<b>9,000 of 10,000</b> passed" in page
    assert "lists 40 of the 10,000 episodes" in page
    assert "12 of the 10,000 episodes can be opened" in page
    # The rare cause is not crowded out by the common one.
    assert sum("Never" in card or "never" in card for card in cards.values()) == 3
    assert sum("<img" in card for card in cards.values()) == 1
    assert "frames are kept for 1 episode, failures first, and left out of 8" in page


def test_what_broke_gets_room_before_what_always_failed(tmp_path):
    before = landings(tmp_path / "a", ["veering"] * 4 + ["faithful", "hover"])
    after = landings(tmp_path / "b", ["veering"] * 4 + ["hover", "hover"])
    listed = contents_of([before, after], most_rows=4).listed
    assert {(entry.run_name, entry.index) for entry in listed} >= {("a/run", 4), ("b/run", 4)}


def test_a_score_that_no_flight_changed_is_not_called_unclear(tmp_path):
    page = report([landings(tmp_path / name, ["faithful", "hover"]) for name in "ab"])
    assert "no change" in page.partition("<td>nDTW")[2].partition("<tr>")[0]


def test_runs_with_no_task_in_common_are_not_compared(tmp_path):
    logs = [run_of(write_log(tmp_path / name / "log.mcap").parent) for name in "ab"]
    page = report(logs)
    assert "no task in common" in page
    assert "still passing" not in page


def test_a_jump_of_the_estimate_is_not_drawn_as_flight(tmp_path):
    [card] = cards_in(report([run_of(write_log(tmp_path / "log.mcap"))])).values()
    first, second = pieces_of(re.search(r'<path class="whole" d="(.*?)"', card)[1])
    assert np.ptp(first[:, 1]) == np.ptp(second[:, 1]) == 0
    # North is up, and the two axes have one scale.
    assert first[0, 1] - second[0, 1] == pytest.approx(2 * np.ptp(first[:, 0]), abs=2)


def test_an_autopilots_chatter_gives_way_to_its_modes(tmp_path):
    [card] = cards_in(report([run_of(write_log(tmp_path / "log.mcap", chatter=500))])).values()
    events = card.partition("<h4>Events")[2]
    assert "Return" in events
    assert events.count("<tr>") == 40
    assert re.search(r"And 46\d more", events)


def test_an_episode_that_vanished_after_scoring_is_listed_and_said_so(tmp_path):
    for name in "ab":
        write_log(tmp_path / f"{name}.mcap")
    run = run_of(tmp_path)
    (tmp_path / "a.mcap").unlink()
    page = report([run])
    assert list(cards_in(page)) == ["e0-1"]
    assert "could not be read again" in page


def test_the_same_run_gives_the_same_page(tmp_path):
    run = repeated(run_of(write_log(tmp_path / "log.mcap")), [14])
    assert report([run]) == report([run])


def test_too_many_runs_are_refused_with_the_remedy(tmp_path):
    with pytest.raises(SkyTwinError, match=r"at most 12 runs.*give the folder that holds them"):
        report([run_of(write_log(tmp_path / "log.mcap"))] * 13)
