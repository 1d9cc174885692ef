"""The Why panel, a probe's findings in the report, and the numbers that a policy returns."""

import json
import math
import re
import shutil
from dataclasses import replace

import numpy as np
import pytest
from playwright.sync_api import expect

import skytwin
from skytwin.cli.view_server import branching
from skytwin_replay.episode.episode import Decision
from skytwin_replay.runs.probes.result import HeatMap
from skytwin_viewer.app import panels
from skytwin_viewer.app.panels.why import why_panels
from skytwin_viewer.app.state import ViewState
from skytwin_viewer.model.episode.answers import policy_traces
from skytwin_viewer.model.probes import heat_shares, probes_of
from skytwin_viewer.report import report
from tests.support import planted
from tests.support.browser import view_pixels, visit
from tests.support.commands import serving
from tests.support.samples import wait_for
from tests.viewer.app.test_panels import MARKUP, tags_and_attributes
from tests.viewer.flights import folder_catalog, opened

SHORT = """
from tests.support.planted import Lander

class Short(Lander):
    def __init__(self):
        super().__init__(move=lambda move_m, yaw_rad: 0.3 * move_m, sight=1)

    def act(self, seen):
        timing = {"ms": float("nan") if seen.step == 3 else 5}
        return super().act(seen), {"value": -0.001 * seen.step, "timing": timing, "note": "hm"}
"""


@pytest.fixture(scope="module")
def probed(tmp_path_factory):
    """The folder of a run whose policy takes short steps, that policy, and its probe."""
    root = tmp_path_factory.mktemp("why")
    (root / "short.py").write_text(SHORT)
    policy, run = f"{root}/short.py:Short", root / "runs" / "first"
    scene = planted.write_field(root / "field")
    skytwin.fly(scene, "landing", policy, out=run, interface=planted.TINY, target="hut")
    return root / "runs", policy, skytwin.probe(run, policy=policy, budget=300)


def with_why(folder):
    state = opened(folder)
    state.update_probes(probes_of(state.view))
    state.apply("tab", "why")
    return state, why_panels(state, None)


def test_the_panel_has_the_findings_and_each_changed_input_beside_the_original(probed):
    runs, _, probe = probed
    finding, (step,) = probe.findings[0], probe.steps
    state, drawn = with_why(runs)
    assert drawn["found"] == str(len(probe.findings))
    assert "<details open>" in drawn["findings"]
    assert f"{finding.value:.2f}" in drawn["findings"]
    assert state.view.step_at(state.playback.t_s) == step.step
    assert drawn["answers"].count('class="answer"') == len(step.answers)
    assert re.search(r"<del>hut\W*</del> <ins>(mast|well|kiln)", drawn["answers"])
    assert drawn["answers"].count("<figcaption>original") >= 1
    # The policy looks only at the top left quarter.
    shares = np.array(re.findall(r"--share: ([\d.]+)", drawn["answers"]), float)
    shares = shares.reshape(len(step.heat_map.change_m), -1)
    half = math.ceil(len(shares) / 2)
    assert shares[half:].max() == shares[:, half:].max() == 0
    state.apply("tab", "next")
    assert (state.tab, state.asked) == ("flight", None)


def test_the_policy_that_flew_is_the_one_offered_for_probing(probed):
    runs, policy, _ = probed
    drawn = why_panels(opened(runs), branching(["expert", policy], runs))
    assert re.findall(r'value="(\d)" selected', drawn["probe"]) == ["1"]


def test_a_change_within_the_noise_is_not_drawn():
    assert heat_shares(HeatMap("eye", ((0.5, 0.2), (1.0, 1.5)), 0.5)).tolist() == [[0, 0], [0.5, 1]]
    assert not heat_shares(HeatMap("eye", ((1e-9, 0.0),), 0.0)).any()


def test_another_policys_flight_of_the_same_name_gets_neither_its_blame_nor_its_step(
    probed, tmp_path
):
    runs, _, probe = probed
    wide = planted.Lander(move=lambda move_m, yaw_rad: move_m - np.array([0, 0, 0.1]))
    field = runs.parent / "field"
    skytwin.fly(field, "landing", wide, out=tmp_path, interface=planted.TINY, target="hut")
    shutil.copytree(runs / "first" / "probes", tmp_path / "probes")
    state, drawn = with_why(tmp_path)
    result = state.view.entry.result
    assert (result.name, result.key) == (probe.steps[0].episode, probe.steps[0].task_id)
    assert (drawn["found"], drawn["answers"]) == ("", "")
    assert "names another policy" in drawn["findings"]
    assert "<details open>" not in drawn["findings"]


def test_a_probes_text_stays_text_and_a_damaged_picture_is_left_out(probed, tmp_path):
    shutil.copytree(probed[0] / "first", tmp_path / "run")
    (file,) = (tmp_path / "run" / "probes").iterdir()
    probe = json.loads(file.read_text()) | {"policy": MARKUP, "notes": [MARKUP]}
    probe["findings"][0] |= {"text": MARKUP, "advice": MARKUP}
    for answer in probe["steps"][0]["answers"]:
        answer |= dict.fromkeys(("label", "reply", "choice", "prompt"), MARKUP)
        answer["picture"] = {"png_base64": MARKUP}
    file.write_text(json.dumps(probe))
    state, drawn = with_why(tmp_path / "run")
    for html in (drawn["findings"], drawn["probe"], drawn["answers"], report(state.snapshot.runs)):
        assert "&lt;u onclick" in html
        assert not {"u", "onclick"} & tags_and_attributes(html)


def test_a_report_has_the_findings_once(probed):
    runs, _, probe = probed
    html = report(folder_catalog(runs, runs / "first").snapshot.runs)
    assert html.count(probe.findings[0].advice.split(".")[0]) == 1


def test_numbers_beside_the_action_are_traces_that_read_as_the_policy_gave_them(probed):
    state = ViewState(folder_catalog(probed[0]).snapshot)
    state.open_most_relevant()
    steps_s = state.view.step_times_s
    readings = []
    for t_s in ((steps_s[2] + steps_s[3]) / 2, steps_s[3], steps_s[4]):
        state.playback.seek(t_s)
        text = panels.now(state)["text"]
        readings.append([text["policy.value"], text["policy.timing.ms"]])
    assert readings == [["-0.002", "5"], ["-0.003", "–"], ["-0.004", "5"]]
    assert np.flatnonzero(state.view.traces["policy.timing.ms"].breaks).tolist() == [3]
    traces = panels.slow_panels(state, None)["traces"]
    assert traces.count("From the policy") == 1
    assert "note" not in traces

    odd = {"a": [1, 2], "long": [0] * 9, "vast": 10**400, "sure": True, "one": [[4]]}
    episode = replace(state.view.episode, decisions=(Decision(0, None, extras=odd),))
    found = {trace.label: trace.values.tolist() for trace in policy_traces(episode).values()}
    assert list(found.items()) == [("sure", [1]), ("one", [4]), ("a[0]", [1]), ("a[1]", [2])]


@pytest.mark.slow
def test_the_page_probes_the_step_at_the_playhead_and_draws_its_answers(browser, probed, tmp_path):
    runs, policy, _ = probed
    run = shutil.copytree(runs / "first", tmp_path / "run", ignore=shutil.ignore_patterns("probes"))
    arguments = "--policy", policy, "--out", tmp_path / "branches", "--no-browser"
    with serving("view", run, *arguments) as (url, _):
        page = visit(browser, url)
        for key in ("Home", "Shift+ArrowRight", "y"):
            page.keyboard.press(key)
        expect(page.locator("#findings")).to_contain_text("has not been probed")
        page.get_by_role("button", name="Probe step 10").click()
        expect(page.locator("#probe .chips .on")).to_have_text("step 10")
        expect(page.locator(".heat span")).to_have_count(36)

        def has_pink():  # Only the fourth answer is.
            return (np.abs(view_pixels(page) - (255, 110, 200)).max(axis=-1) < 30).any()

        wait_for(has_pink)
        expect(page.locator("#message")).to_be_hidden()
