import threading
import time

import msgpack
import numpy as np
import pytest

from skytwin_core.utils.errors import SkyTwinError
from skytwin_hil.policies import make_policy, policy_config
from skytwin_hil.policies.openpi import client as openpi_client
from skytwin_hil.policies.openpi.client import OpenPiClient
from skytwin_hil.policies.openpi.wire import pack, unpack
from skytwin_hil.vehicles.errors import PolicyError, ServerError
from skytwin_replay.episode.config import ComponentConfig
from tests.fakes.policy_servers import chunk_message, closed_port, hanging_up, openpi_server
from tests.hil.policies.flying import HUGE_BENCH, fly_part, stored_bytes
from tests.support.scenes.yard import route_task

ARRAY = bytes.fromhex(
    "81 a1 61 84 c4 0b 5f 5f 6e 64 61 72 72 61 79 5f 5f c3 c4 04 64 61 74 61 c4 02 01 02"
    "c4 05 64 74 79 70 65 a3 7c 75 31 c4 05 73 68 61 70 65 91 02"
)
SCALAR = bytes.fromhex(
    "83 c4 0d 5f 5f 6e 70 67 65 6e 65 72 69 63 5f 5f c3 c4 04 64 61 74 61 cb 3f f8 00 00 00 00 00"
    "00 c4 05 64 74 79 70 65 a3 3c 66 34"
)
NORTH = route_task([(0, y, 20) for y in range(7)])
TWO_NORTH = chunk_message([(0, 1, 0, 0)] * 2)


def test_messages_match_the_bytes_that_openpi_makes():
    assert pack({"a": np.array([1, 2], np.uint8)}) == ARRAY
    assert pack(np.float32(1.5)) == SCALAR
    array, scalar = unpack(ARRAY)["a"], unpack(SCALAR)
    assert (array.tolist(), array.dtype, array.flags.writeable) == ([1, 2], np.uint8, True)
    assert (scalar, scalar.dtype) == (1.5, np.float32)


def test_a_strided_array_travels_in_c_order():
    array = np.arange(24.0).reshape(2, 3, 4).T[::2]
    np.testing.assert_array_equal(unpack(pack(array)), array)


@pytest.mark.parametrize(
    "message",
    [
        ARRAY[:-3],
        b"\xc1",
        msgpack.packb({b"__ndarray__": True, b"data": b"12345678", b"dtype": "O", b"shape": [1]}),
        msgpack.packb({b"__ndarray__": True, b"data": b"1", b"dtype": "u1", b"shape": [9]}),
        msgpack.packb({b"__ndarray__": True}),
    ],
)
def test_a_damaged_message_is_refused(message):
    with pytest.raises(ValueError, match=r"."):
        unpack(message)


def test_a_server_flies_and_is_asked_once_for_each_chunk(tmp_path, yard):
    with openpi_server(lambda number: TWO_NORTH) as server:
        episode = fly_part(tmp_path / "a.mcap", yard, NORTH, policy_config(server.url), HUGE_BENCH)
    np.testing.assert_allclose(episode.flown.positions_m, NORTH.route.positions_m)
    assert [request["observation/state"][1] for request in server.requests] == [0, 2, 4]
    first = server.requests[0]
    assert (first["prompt"], first["observation/image"].shape) == (NORTH.instruction, (256, 256, 3))
    assert episode.decisions[0].extras == {"server_timing": {"infer_ms": 1.0}}
    assert "Authorization" not in server.headers[0]


def test_keys_can_be_renamed_for_the_model(tmp_path, yard):
    with openpi_server(lambda number: TWO_NORTH) as server:
        part = ComponentConfig(
            "openpi", {"url": server.url, "rename": {"observation/state": "state"}}
        )
        fly_part(tmp_path / "a.mcap", yard, NORTH, part, HUGE_BENCH)
    assert {"state", "observation/state"} & set(server.requests[0]) == {"state"}


def test_a_slow_first_answer_is_a_warm_up_and_a_slow_later_one_a_frozen_server(tmp_path, yard):
    def answer(number):
        time.sleep(0.6 * (number != 1))
        return TWO_NORTH

    with openpi_server(answer) as server:
        part = policy_config(server.url)
        episode = fly_part(tmp_path / "a.mcap", yard, NORTH, part, HUGE_BENCH, policy_timeout_s=0.3)
    assert episode.ending == "server_error"
    assert episode.flown.positions_m[-1].tolist() == [0, 4, 20]


def test_a_late_reply_is_never_taken_for_the_next_answer():
    gave_up = threading.Event()

    def answer(number):
        gave_up.wait(5 * (number == 0))
        return chunk_message([(number, 0, 0, 0)])

    with openpi_server(answer) as server:
        client = OpenPiClient(server.url, None)
        with pytest.raises(ServerError, match=r"No answer came from .* within 0\.3 s"):
            client.infer({}, 0.3)
        gave_up.set()
        assert client.infer({}, 5)["actions"][0, 0] == 1
        client.close()
    assert len(server.headers) == 2


def test_a_service_that_closes_at_the_handshake_is_named_as_such():
    with hanging_up() as port, pytest.raises(PolicyError, match="during the websocket handshake"):
        OpenPiClient(f"ws://127.0.0.1:{port}", None).infer({}, 5)


def test_a_server_that_is_not_running_is_named_as_such():
    with closed_port() as port, pytest.raises(PolicyError, match=rf"{port} cannot be reached"):
        OpenPiClient(f"ws://127.0.0.1:{port}", None).infer({}, 5)


def test_a_servers_traceback_ends_the_episode_and_is_kept_without_the_key(
    tmp_path, yard, monkeypatch
):
    monkeypatch.setenv("SKYTWIN_POLICY_KEY", "open-sesame\n")
    traceback = "Traceback (most recent call last):\n  key = open-sesame\nKeyError: 'wrist'\n"
    with openpi_server(lambda number: traceback if number else TWO_NORTH) as server:
        episode = fly_part(tmp_path / "a.mcap", yard, NORTH, policy_config(server.url), HUGE_BENCH)
    assert server.headers[0]["Authorization"] == "Api-Key open-sesame"
    assert episode.ending == "policy_error"
    assert "raised on the server" in episode.events[-1].text
    assert "KeyError: 'wrist'" in episode.events[-1].text
    assert episode.decisions[-1].reply.startswith("Traceback")
    assert b"sesame" not in stored_bytes(episode.path)


@pytest.mark.parametrize(
    ("message", "ending", "says"),
    [
        (None, "server_error", "closed the connection without answering"),
        (b"\x01", "server_error", "other than an openpi message"),
        (msgpack.packb({"error": "no GPU is free"}), "server_error", "no GPU is free"),
        (msgpack.packb({"action": 1}), "policy_error", "has no `actions`, only action"),
    ],
)
def test_a_reply_without_actions_says_what_came_instead(tmp_path, yard, message, ending, says):
    with openpi_server(lambda number: message) as server:
        episode = fly_part(tmp_path / "a.mcap", yard, NORTH, policy_config(server.url), HUGE_BENCH)
    assert episode.ending == ending
    assert says in episode.events[-1].text


def test_a_refused_connection_leaves_no_episode_and_repeats_no_secret(tmp_path, yard, monkeypatch):
    def refuse(connection, request):
        return connection.respond(401, f"{request.path} is not let in")

    with openpi_server(None, process_request=refuse) as server:
        monkeypatch.setenv("ADDRESS", f"{server.url}/?token=sesame")
        part = ComponentConfig("openpi", {"url": {"env": "ADDRESS"}})
        with pytest.raises(SkyTwinError, match=r"HTTP 401\. Check the key") as caught:
            fly_part(tmp_path / "a.mcap", yard, NORTH, part, HUGE_BENCH)
    assert "sesame" not in str(caught.value)
    assert not (tmp_path / "a.mcap").exists()


def test_the_client_uses_no_proxy_sends_no_pings_and_takes_large_messages(monkeypatch):
    made, connect = [], openpi_client.connect
    monkeypatch.setattr(
        openpi_client, "connect", lambda *a, **k: made.append(connect(*a, **k)) or made[0]
    )
    large = np.zeros((100_000, 4))
    with closed_port() as port, openpi_server(lambda number: chunk_message(large)) as server:
        for name in ("ws_proxy", "http_proxy", "https_proxy"):
            monkeypatch.setenv(name, f"http://127.0.0.1:{port}")
        monkeypatch.setenv("no_proxy", "")
        client = OpenPiClient(server.url, None)
        assert client.infer({"image": large}, 5)["actions"].shape == large.shape
        client.close()
    assert made[0].ping_interval is None


@pytest.mark.parametrize("url", ["ws://", "ws://127.0.0.1:port", "ws://[::1"])
def test_a_malformed_address_is_refused_before_the_flight(url):
    with pytest.raises(SkyTwinError, match="ws://HOST:PORT"):
        make_policy(policy_config(url), "huge-bench")
