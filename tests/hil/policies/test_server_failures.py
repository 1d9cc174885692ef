"""What a flight is worth when the server behind its policy fails."""

import socket
import time
import urllib.request

import httpx
import pytest
from typer.testing import CliRunner

from skytwin.api.flying import fly
from skytwin.cli.main import app
from skytwin_hil.interfaces.native import Stop, Waypoint
from skytwin_replay.runs.comparison.compare import compare
from skytwin_replay.runs.gates.check import why_broken
from skytwin_replay.runs.summary import summarise
from tests.fakes.policy_servers import chat_server, chunk_message, closed_port, openpi_server
from tests.support.scenes.yard import flown, playing, route_task

BLIND = {"kind": "native", "cameras": []}
NORTH = route_task([(0, y, 20) for y in range(7)])


@pytest.fixture
def fly_north(yard, tmp_path):
    flown(tmp_path / "task.mcap", yard, NORTH, playing([Stop()]))

    def fly_it(policy, **options):
        return fly(yard.source, tmp_path / "task.mcap", policy, out=tmp_path / "out", **options)

    return fly_it


def calling(call, at_step=2):
    """A policy that follows the route, and makes a call on its way."""

    def act(observation):
        if observation.step == at_step:
            call()
        return Waypoint((0, min(observation.step + 1, 6), 20), NORTH.route.yaw_rad[0])

    return act


def test_such_a_flight_is_broken_and_counts_neither_for_nor_against_the_policy(fly_north):
    north = chunk_message([(0, 1, 0, 0)] * 2)
    with openpi_server(lambda number: None if number == 4 else north) as server:
        whole, cut = fly_north(server.url), fly_north(server.url)
    assert (whole.success, cut.success, cut.ending) == (True, None, "server_error")
    assert (cut.diagnosis.cause, cut.diagnosis.layer) == ("server_error", "server")
    assert "closed the connection" in why_broken(cut)
    assert (cut.metrics["task_done"], cut.official) == (None, None)
    summary = summarise([whole, cut])
    assert (summary.passed, summary.failed, summary.unknown) == (1, 0, 1)
    assert summary.route.overall.metrics["avg_tcr"].mean == whole.metrics["avg_tcr"]
    assert (compare([whole], [cut]).broke, compare([cut], [whole]).fixed) == ((), ())


def test_no_command_takes_such_a_flight_for_a_result(fly_north, tmp_path):
    north = chunk_message([(0, 1, 0, 0)] * 2)
    with openpi_server(lambda number: None if number == 4 else north) as server:
        whole, cut = fly_north(server.url).path, fly_north(server.url).path

    def run(*words):
        return CliRunner().invoke(app, list(map(str, words)), env={"COLUMNS": "200"})

    assert run("score", cut, "--gate", "every:collision<=0").exit_code == 1
    assert "1 episode that lost the policy's server" in (
        run("score", whole, cut, "--table", "huge-bench").stdout
    )
    assert "server failed" in str(run("compare", whole, cut).exception)
    out = tmp_path / "rollouts"
    assert run("export", whole, cut, "--to", out, "--layout", "huge-bench").exit_code == 1
    assert "server failed" in (out / "left_out.txt").read_text()


def test_a_task_that_was_done_so_far_is_no_pass(fly_north):
    with closed_port() as port:
        policy = calling(lambda: httpx.get(f"http://127.0.0.1:{port}", trust_env=False), at_step=8)
        result = fly_north(policy, interface=BLIND)
    assert (result.success, result.diagnosis.cause, result.diagnosis.step) == (
        None,
        "server_error",
        8,
    )


def test_a_crash_before_the_server_failed_still_counts(fly_north):
    down = chunk_message([(0, 0, -15, 0)] * 2)
    with openpi_server(lambda number: None if number else down) as server:
        result = fly_north(server.url)
    assert (result.success, result.diagnosis.cause) == (False, "collision")
    assert "closed the connection" in why_broken(result)


def post(url, **options):
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    try:
        direct.open(url, b"{}", **options).close()
    except urllib.error.HTTPError as error:
        error.close()
        raise RuntimeError("The model gave nothing") from error


def test_a_server_that_the_users_own_code_calls_is_blamed_when_it_refuses(fly_north):
    with chat_server(lambda number: (503, {})) as server:
        result = fly_north(calling(lambda: post(server.url)), interface=BLIND)
    assert result.ending == "server_error"


@pytest.mark.parametrize("own_timeout_s", [0.05, 1.5])
def test_and_when_it_freezes_whichever_deadline_comes_first(fly_north, own_timeout_s):
    with socket.create_server(("127.0.0.1", 0)) as frozen:
        url = f"http://127.0.0.1:{frozen.getsockname()[1]}"
        policy = calling(lambda: post(url, timeout=own_timeout_s))
        assert fly_north(policy, interface=BLIND, timeout_s=0.5).ending == "server_error"


def times_out():
    raise TimeoutError("The planner took too long")


@pytest.mark.parametrize(
    ("call", "cause"), [(times_out, "policy_error"), (lambda: time.sleep(1), "policy_stall")]
)
def test_a_policys_own_failure_stays_its_own(fly_north, call, cause):
    result = fly_north(calling(call), interface=BLIND, timeout_s=0.3)
    assert (result.success, result.diagnosis.cause, why_broken(result)) == (False, cause, None)
