import base64
import json
import time

import numpy as np
import pytest

from skytwin_core.files.images import decode_image
from skytwin_core.files.png import png_bytes
from skytwin_core.utils.errors import SkyTwinError
from skytwin_hil.policies import make_policy
from skytwin_hil.policies.chat import client as chat_client
from skytwin_hil.policies.chat.client import ChatClient
from skytwin_hil.policies.chat.prompt import parse_action
from skytwin_hil.vehicles.errors import PolicyError, ServerError
from skytwin_replay.episode.config import ComponentConfig
from tests.fakes.policy_servers import chat_server, closed_port, replied, said
from tests.hil.policies.flying import AERIALDOJO, fly_part, stored_bytes
from tests.support.scenes.yard import search_task


@pytest.fixture(autouse=True)
def short_waits(monkeypatch):
    monkeypatch.setattr(chat_client, "_FIRST_WAIT_S", 0.01)


def model(server, **settings):
    return ComponentConfig("openai", {"base_url": server.url, "model": "eyes-1", **settings})


def pictures(request):
    parts = request["messages"][1]["content"]
    urls = [part["image_url"]["url"] for part in parts if part["type"] == "image_url"]
    return [decode_image(base64.b64decode(url.partition(",")[2]), "sent") for url in urls]


@pytest.mark.parametrize(
    ("reply", "action"),
    [
        ('{"action":" TurnLeft "}', "rotl"),
        ('```json\n{"action": "moveup"}\n```', "ascend"),
        ('Not {"action": "stop"} yet, so: {"action": "moveleft"}', "left"),
        ('{"action": "rotr", "why": {"seen": true}}', "rotr"),
        ("movedown.", "descend"),
        ("I will not stop here", None),
        ('{"action": "stop"} or rather {"action": "backward"}', None),
        ('{"action": "movefor', None),
        ("[1]", None),
        ("", None),
    ],
)
def test_a_reply_gives_its_last_move_or_none(reply, action):
    assert parse_action(reply) == action


def test_strict_parsing_accepts_just_what_aerialdojo_does(data):
    for case in json.loads((data / "aerialdojo/mllm_cases.json").read_text())["replies"]:
        expected = case["action"] if case["valid"] else None
        assert parse_action(case["text"], strict=True) == expected
        assert case["valid"] or parse_action(case["text"]) != "stop"


def test_a_model_flies_with_one_request_a_move_and_its_replies_are_kept(
    tmp_path, yard, monkeypatch
):
    monkeypatch.setenv("SKYTWIN_POLICY_KEY", "sk-sesame")
    replies = ['Ahead. {"action": "moveforward"}', '{"action": "moveup"}', '{"action": "stop"}']
    goal = np.full((4, 6, 3), (10, 20, 250), np.uint8)
    with chat_server(lambda number: said(replies[number])) as server:
        part = model(server, request={"temperature": 0})
        task = search_task(png_bytes(goal))
        episode = fly_part(tmp_path / "a.mcap", yard, task, part, AERIALDOJO)

    assert episode.ending == "stop"
    np.testing.assert_allclose(episode.flown.positions_m[-1], (1, 0, 4))
    assert [decision.reply for decision in episode.decisions] == replies
    assert server.paths == ["/v1/chat/completions"] * 3
    assert server.headers[0]["Authorization"] == "Bearer sk-sesame"
    assert b"sesame" not in stored_bytes(episode.path)

    request = server.requests[2]
    assert (request["model"], request["temperature"]) == ("eyes-1", 0)
    facts = json.loads(request["messages"][1]["content"][0]["text"])
    assert [item["move"] for item in facts["recent"]] == ["start", "moveforward", "moveup"]
    sent_goal, sent_view, sent_depth = pictures(request)
    np.testing.assert_array_equal(sent_goal, goal)
    np.testing.assert_array_equal(sent_view, episode.frames[2].load())
    # The camera is 0.55 m ahead of the body, so 18.45 m from the wall.
    assert sent_depth[320, 320, 0] == int(18.45 / 100 * 255)


def test_the_user_can_replace_the_prompt_and_leave_out_depth(tmp_path, yard):
    (tmp_path / "prompt.txt").write_text("Vole {vite} à la cible.", encoding="utf-8-sig")
    raw = ComponentConfig("aerialdojo", AERIALDOJO.settings | {"rgb_mode": "raw"})
    with chat_server(lambda number: said([{"type": "text", "text": "stop"}])) as server:
        part = model(server, prompt_file=str(tmp_path / "prompt.txt"), depth=False)
        episode = fly_part(tmp_path / "a.mcap", yard, search_task(), part, raw)
    (request,) = server.requests
    assert request["messages"][0]["content"] == "Vole {vite} à la cible."
    assert "barrel" in request["messages"][1]["content"][0]["text"]
    np.testing.assert_array_equal(pictures(request), [episode.frames[0].load()])


def test_an_unparseable_reply_is_recorded_as_an_error_and_not_as_stop(tmp_path, yard):
    with chat_server(lambda number: said('{"action":"backward"}')) as server:
        episode = fly_part(tmp_path / "a.mcap", yard, search_task(), model(server), AERIALDOJO)
    assert episode.ending == "policy_error"
    assert [(d.action, d.reply) for d in episode.decisions] == [(None, '{"action":"backward"}')]
    assert len(server.requests) == 1


def test_a_busy_endpoint_is_asked_again_after_the_wait_that_it_names():
    answers = [(429, {}, ("Retry-After", "0.2")), (503, {}), said("stop")]
    with chat_server(answers.__getitem__) as server:
        began_s = time.monotonic()
        assert ChatClient(server.url, None, retries=2).complete({}, 5).answer == "stop"
    assert time.monotonic() - began_s >= 0.2


@pytest.mark.parametrize(
    ("answer", "requests", "complaint"),
    [
        ((500, {"error": "sk-sesame broke it"}), 3, "HTTP 500.*broke it.*after attempt 3"),
        ((429, {}, ("Retry-After", "3600")), 1, "HTTP 429"),
        ((400, {"error": "no such model for sk-sesame"}), 1, "HTTP 400.*no such model"),
        ((401, {"error": "Wrong key sk-s***sesame"}), 1, "HTTP 401. Check the key"),
        ((400, [{"error": {"code": 400, "message": "API key not valid."}}]), 1, "key not valid"),
        ((400, {"error": {"message": "'temperature' does not support 0"}}), 1, "temperature"),
        ((402, {"error": {"message": "Out of credits"}}), 1, "HTTP 402.*Out of credits"),
        ((429, {"error": {"code": "insufficient_quota", "message": "Pay"}}), 1, "HTTP 429.*Pay"),
        ((503, {}, ("Retry-After", "Fri, 31 Dec 2100 23:59:59 GMT")), 1, "HTTP 503"),
        ((503, {}, ("Retry-After-Ms", "60000")), 1, "HTTP 503"),
        ((524, "<html>"), 3, "HTTP 524"),
        ((200, {"error": {"code": 502, "message": "Model down"}}), 3, "an error.*Model down"),
        ((200, {"error": {"code": 402, "message": "No credit"}}), 1, "an error.*No credit"),
        (replied("error", content="stop"), 3, "ended in an error"),
        (replied("content_filter", content="stop"), 1, "no reply of a model.*content_filter"),
        (said(None), 1, "no reply of a model"),
        ((200, {"choices": []}), 1, "no reply of a model"),
        ((200, "sk-sesame"), 1, "no reply of a model"),
    ],
)
def test_an_answer_with_no_reply_is_the_servers_failure(answer, requests, complaint):
    with (
        chat_server(lambda number: answer) as server,
        pytest.raises(ServerError, match=complaint) as caught,
    ):
        ChatClient(server.url, "sk-sesame", retries=2).complete({}, 5)
    assert len(server.requests) == requests
    assert "sesame" not in f"{caught.value} {caught.value.reply}"


def test_a_request_that_times_out_is_not_paid_for_twice():
    with (
        chat_server(lambda number: time.sleep(0.6) or said("stop")) as server,
        pytest.raises(ServerError, match="No answer"),
    ):
        ChatClient(server.url, None, retries=3).complete({}, 0.3)
    assert len(server.requests) == 1


def test_an_endpoint_that_is_down_is_named():
    with closed_port() as port, pytest.raises(PolicyError, match=f"{port} cannot be reached"):
        ChatClient(f"http://127.0.0.1:{port}/v1", None, retries=1).complete({}, 5)


def test_a_query_from_the_environment_stays_at_the_end_of_the_address():
    with chat_server(lambda number: said("stop")) as server:
        ChatClient(f"{server.url}/?api-version=2", None, retries=0).complete({}, 5)
    assert server.paths == ["/v1/chat/completions?api-version=2"]


def test_the_base_url_has_no_default():
    with pytest.raises(SkyTwinError, match="`base_url` is missing"):
        make_policy(ComponentConfig("openai", {"model": "eyes-1"}), "aerialdojo")


def test_a_field_that_every_request_would_overwrite_is_refused():
    settings = {"base_url": "http://127.0.0.1:1", "model": "a", "request": {"model": "b"}}
    with pytest.raises(SkyTwinError, match="`model` cannot be set under"):
        make_policy(ComponentConfig("openai", settings), "aerialdojo")


def test_a_key_with_a_line_break_in_it_is_refused_unseen(monkeypatch):
    monkeypatch.setenv("SKYTWIN_POLICY_KEY", "open\nsesame")
    with closed_port() as port, pytest.raises(SkyTwinError, match="line break") as caught:
        make_policy(
            ComponentConfig("openai", {"base_url": f"http://127.0.0.1:{port}", "model": "m"}),
            "aerialdojo",
        )
    assert "sesame" not in str(caught.value)


def test_an_endpoint_that_was_never_there_fails_at_once_and_leaves_no_episode(tmp_path, yard):
    with closed_port() as port:
        part = ComponentConfig("openai", {"base_url": f"http://127.0.0.1:{port}", "model": "m"})
        with pytest.raises(SkyTwinError, match="Is the server running"):
            fly_part(tmp_path / "a.mcap", yard, search_task(), part, AERIALDOJO)
    assert not (tmp_path / "a.mcap").exists()


def test_a_wrong_key_is_a_fault_of_the_set_up_only_before_the_first_move(tmp_path, yard):
    blind = ComponentConfig("aerialdojo", {"cameras": []})
    with chat_server([(401, {}), said("moveup"), (401, {})].__getitem__) as server:
        with pytest.raises(SkyTwinError, match="Check the key"):
            fly_part(tmp_path / "a.mcap", yard, search_task(), model(server), blind)
        assert not (tmp_path / "a.mcap").exists()
        episode = fly_part(tmp_path / "a.mcap", yard, search_task(), model(server), blind)
    assert episode.ending == "server_error"


def test_a_quota_is_waited_for_until_the_deadline_whatever_the_retries():
    with chat_server(lambda number: said("stop") if number == 5 else (429, {})) as server:
        client = ChatClient(server.url, None, retries=1)
        assert client.complete({}, 30).answer == "stop"
        with pytest.raises(ServerError, match=r"HTTP 429|No answer"):
            client.complete({}, 0.3)


WEIGHED = 'Perhaps {"action": "stop"}, but'
THINKING = {"type": "thinking", "thinking": [{"type": "text", "text": WEIGHED}]}


@pytest.mark.parametrize(
    ("answer", "action", "kept"),
    [
        (said(f"<think>{WEIGHED}</think>\nmoveup"), "ascend", WEIGHED),
        (said(f"{WEIGHED}</think>turnleft"), "rotl", WEIGHED),
        (said(f"<thought>{WEIGHED}</thought>I cannot tell."), None, WEIGHED),
        (said(f"<think>{WEIGHED}"), None, WEIGHED),
        (said([THINKING, {"type": "text", "text": "moveleft"}]), "left", WEIGHED),
        (replied(content="movedown", reasoning_content=WEIGHED), "descend", WEIGHED),
        (replied(content=None, reasoning=WEIGHED), None, WEIGHED),
        (replied("length", content=WEIGHED), None, WEIGHED),
        (replied("length", content='{"action": "moveup"} and not ' + WEIGHED), "ascend", WEIGHED),
        (replied("length", content=""), None, "limit on tokens"),
        (replied(content=None, refusal="I will not fly."), None, "I will not fly."),
    ],
)
def test_only_the_answer_is_flown_and_all_that_was_said_is_kept(
    tmp_path, yard, answer, action, kept
):
    one_move = ComponentConfig("aerialdojo", {"cameras": [], "max_actions": 1})
    with chat_server(lambda number: answer) as server:
        episode = fly_part(tmp_path / "a.mcap", yard, search_task(), model(server), one_move)
    assert episode.ending == ("budget" if action else "policy_error")
    assert [d.action for d in episode.decisions if d.action] == [action] * bool(action)
    assert kept in (episode.decisions[0].reply if episode.decisions else episode.events[-1].text)
