import http.client
import socket

import pytest
from websockets.datastructures import Headers
from websockets.exceptions import InvalidStatus
from websockets.http11 import Request
from websockets.sync.client import connect

from skytwin_core.utils.errors import SkyTwinError
from skytwin_viewer.app.auth import RequestGuard, is_loopback
from skytwin_viewer.app.options import Options
from skytwin_viewer.app.server import Viewer
from tests.support.commands import serving
from tests.support.samples import write_run


@pytest.fixture
def viewer(catalog):
    with Viewer(catalog, Options(port=0)) as viewer:
        yield viewer


def status(viewer, path="/", **headers):
    connection = http.client.HTTPConnection("127.0.0.1", viewer.port, timeout=30)
    connection.request("GET", path, headers=headers)
    return connection.getresponse().status


def test_the_page_is_served_to_loopback_names_on_any_port(viewer):
    assert viewer.url == f"http://127.0.0.1:{viewer.port}/"
    for host in ("localhost:9999", "127.0.0.1", "[::1]:1"):
        assert status(viewer, "/?episode=abc&t=1.5", Host=host) == 200
    for host in ("rebound.example", "127.0.0.1.example:80", "[bad"):
        assert status(viewer, Host=host) == 403


def test_options_that_would_redirect_visers_page_are_refused(viewer):
    assert status(viewer, "/?websocket=x") == 403
    assert status(viewer, "/?t=1%26playbackPath%3Dx") == 403
    assert status(viewer, "/index.html") == 404


@pytest.mark.parametrize("origin", [None, "null", "http://other.example", "http://127.0.0.1:1"])
@pytest.mark.parametrize("path", ["/", "/link/0"])
def test_only_the_viewers_own_page_may_open_a_socket(viewer, origin, path):
    with pytest.raises(InvalidStatus, match="403"):
        connect(f"ws://127.0.0.1:{viewer.port}{path}", origin=origin, proxy=None)


def test_beyond_loopback_a_token_is_needed_and_a_cookie_carries_it():
    assert not any(map(is_loopback, ["0.0.0.0", "::", "lab.example", ""]))
    guard, host = RequestGuard("secret"), {"Host": "lab.example:8080"}
    socket_headers = host | {"Upgrade": "websocket", "Origin": "http://lab.example:8080"}
    assert guard.refusal(Request("/", Headers(host)))
    assert guard.refusal(Request("/?token=wrong", Headers(host)))
    assert guard.refusal(Request("/", Headers(socket_headers)))

    page = Request("/?token=secret", Headers(host))
    assert guard.refusal(page) is None
    with_cookie = socket_headers | {"Cookie": 'odd={"a"}; ' + guard.cookie(page).split(";")[0]}
    assert guard.refusal(Request("/", Headers(with_cookie))) is None
    assert guard.refusal(Request("/", Headers(with_cookie | {"Origin": "http://lab.example:1"})))


def test_a_busy_port_is_an_error_and_stopping_frees_it(catalog):
    with Viewer(catalog, Options(port=0)) as viewer:
        port = viewer.port
        with pytest.raises(SkyTwinError, match=f"Port {port} is in use"):
            Viewer(catalog, Options(port=port))
    with socket.create_server(("127.0.0.1", port)) as free:
        assert free.getsockname()[1] == port


def test_under_ssh_it_prints_the_tunnel_and_opens_no_browser(tmp_path):
    opened = tmp_path / "opened"
    env = {"SSH_CONNECTION": "127.0.0.2 50000 127.0.0.3 2222", "BROWSER": f"touch {opened} %s"}
    with serving("view", *write_run(tmp_path), env=env) as (url, process):
        port = url.split(":")[2].strip("/")
        process.stdout.readline()
        command = process.stdout.readline()
    assert f"ssh -N -L {port}:127.0.0.1:{port} -p 2222 " in command
    assert command.endswith("@127.0.0.3\n")
    assert (process.returncode, opened.exists()) == (0, False)
