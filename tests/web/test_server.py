import base64
import socket
from functools import partial

import pytest
from hypothesis import given
from hypothesis import strategies as st

from edgeguard.cli.check import check_web_ui
from edgeguard.config.schema import ClipsConfig, Config, WebConfig
from edgeguard.web import live_feed, server
from edgeguard.web.auth import LOGIN_WINDOW_SECONDS, MAX_FAILED_LOGINS, AccessControl, get_bind_address
from edgeguard.web.urls import build_clip_url
from tests.support.web import build_alert
from tools.testing.audio import build_scene
from tools.testing.polling import wait_until

PROXY = "192.0.2.2"


def encode_basic_auth(password):
    return "Basic " + base64.b64encode(f"anyone:{password}".encode()).decode()


def get_status_code(access_control, method="GET", client_address="192.0.2.1", now_seconds=0.0, **headers):
    headers = {"Host": "localhost:8130"} | {name.replace("_", "-"): value for name, value in headers.items()}
    rejection = access_control.check_request(method, headers, client_address, now_seconds)
    return rejection.status_code if rejection else 200


@pytest.mark.parametrize(
    ("host", "status_without_password", "status_with_password"),
    [
        *((host, 200, 200) for host in ("localhost", "LOCALHOST.:9000", "127.0.0.1:8130", "[::1]:8130")),
        *((host, 403, 200) for host in ("192.168.1.5:8130", f"{socket.gethostname()}.local", "guard.example")),
        *((host, 403, 403) for host in ("", "other.example", "localhost.other.example", "127.0.0.1.other.example")),
    ],
)
def test_access_control_allows_only_own_host_names(host, status_without_password, status_with_password):
    web_config = WebConfig(host_name="Guard.example")
    assert get_status_code(AccessControl(web_config, None), Host=host) == status_without_password
    assert (
        get_status_code(AccessControl(web_config, "pw"), Host=host, Authorization=encode_basic_auth("pw"))
        == status_with_password
    )


@pytest.mark.parametrize(
    ("method", "headers", "expected"),
    [
        ("PUT", {"Origin": "http://localhost:8130"}, 200),
        ("PUT", {}, 403),
        ("PUT", {"Origin": "null"}, 403),
        ("DELETE", {"Origin": "http://localhost:8131"}, 403),
        ("GET", {"Origin": "http://other.example"}, 403),
        ("GET", {"Sec_Fetch_Site": "cross-site", "Sec_Fetch_Dest": "image"}, 403),
        ("GET", {"Sec_Fetch_Site": "cross-site", "Sec_Fetch_Dest": "document"}, 200),
    ],
)
def test_access_control_allows_cross_site_links_only(method, headers, expected):
    assert get_status_code(AccessControl(WebConfig(), None), method, **headers) == expected


@given(st.text(), st.text())
def test_access_control_rejects_arbitrary_authorization_headers(host, authorization):
    assert get_status_code(AccessControl(WebConfig(), "pä:ss"), Host=host, Authorization=authorization) in (401, 403)
    assert get_status_code(AccessControl(WebConfig(), "pä:ss"), Authorization=authorization) == 401


def test_access_control_after_failed_logins_blocks_that_address_temporarily():
    access_control = AccessControl(WebConfig(), "pw")
    assert {
        get_status_code(access_control, Authorization=encode_basic_auth("wrong")) for _ in range(MAX_FAILED_LOGINS)
    } == {401}
    assert get_status_code(access_control, Authorization=encode_basic_auth("pw")) == 429
    assert get_status_code(access_control, client_address="192.0.2.2", Authorization=encode_basic_auth("pw")) == 200
    assert (
        get_status_code(access_control, now_seconds=LOGIN_WINDOW_SECONDS, Authorization=encode_basic_auth("pw")) == 200
    )


def test_bind_address_leaves_loopback_only_with_address_and_password():
    assert get_bind_address(WebConfig(address="0.0.0.0"), None) == get_bind_address(WebConfig(), "pw") == "127.0.0.1"
    assert get_bind_address(WebConfig(address="0.0.0.0"), "pw") == "0.0.0.0"


def test_server_with_address_but_no_password_warns(web_client, caplog):
    web_client.start_daemon(page="address: 0.0.0.0")
    assert "listens only on loopback" in caplog.text
    findings = list(check_web_ui(Config(page=WebConfig(web_client.port, "0.0.0.0"))))
    assert "listens only on loopback" in findings[0].text and "in use" in findings[1].text


def test_server_requires_password_on_every_path_until_reload_removes_it(web_client, daemon_harness, tmp_path, caplog):
    (tmp_path / "password").write_bytes("\ufeffpä:ss\r\n".encode())
    web_client.start_daemon(page="password_file: password")
    for path in ("/", "/main.js", "/api/live", "/api/pictures/hall", "/api/clips/a-1", "/absent"):
        assert web_client.send_request(path).status == 401
    assert web_client.send_request("/api/marks/a-1", "PUT", Origin=web_client.url).status == 401
    assert web_client.send_request("/", Authorization=encode_basic_auth("pä:ss")).status == 200
    assert web_client.send_request("/", Authorization=encode_basic_auth("pä:ss"), Host="other.example").status == 403
    daemon_harness.reload_config(web_client.build_config())
    wait_until(lambda: (response := web_client.try_get_index()) and response.status == 200)
    assert "pä" not in caplog.text


@pytest.mark.parametrize("content", ["", "\n", "\nsecond line"])
def test_server_with_empty_password_file_stays_off_while_detection_continues(
    web_client, daemon_harness, tmp_path, caplog, content
):
    (tmp_path / "password").write_text(content)
    daemon_harness.start(web_client.build_config(page="password_file: password"))
    wait_until(lambda: "the web UI is off: the first line of" in caplog.text)
    assert daemon_harness.trigger_alert() and web_client.try_get_index() is None


@pytest.mark.parametrize(
    ("client_address", "password", "method", "headers", "expected"),
    [
        (PROXY, None, "GET", {"Sec_Fetch_Site": "same-origin", "Sec_Fetch_Dest": "iframe"}, 200),
        (PROXY, "pw", "PUT", {"Origin": "https://ha.example"}, 200),
        (PROXY, None, "PUT", {"Origin": "https://cloud.example", "X_Forwarded_Host": "cloud.example"}, 200),
        (PROXY, None, "PUT", {"Origin": "https://other.example"}, 403),
        (PROXY, None, "GET", {"Sec_Fetch_Site": "cross-site", "Sec_Fetch_Dest": "iframe"}, 403),
        ("192.0.2.1", None, "GET", {"Host": "localhost", "X_Forwarded_For": PROXY}, 403),
        ("192.0.2.1", "pw", "GET", {"Host": "192.0.2.9", "X_Forwarded_For": PROXY}, 401),
        ("127.0.0.1", None, "GET", {}, 403),
        ("127.0.0.1", None, "GET", {"Host": "localhost"}, 200),
        (
            "127.0.0.1",
            None,
            "PUT",
            {"Host": "localhost", "Origin": "http://a.example", "X_Forwarded_Host": "a.example"},
            403,
        ),
    ],
)
def test_access_control_trusts_only_ingress_proxy(client_address, password, method, headers, expected):
    access_control = AccessControl(WebConfig(ingress_proxy=PROXY), password)
    assert get_status_code(access_control, method, client_address, **{"Host": "ha.example"} | headers) == expected


def test_server_may_be_framed_only_through_ingress_proxy(web_client, daemon_harness):
    def get_policy():
        return (response := web_client.try_get_index()) and response.headers["Content-Security-Policy"]

    web_client.start_daemon(page=f"ingress_proxy: {PROXY}")
    assert "frame-ancestors 'none'" in get_policy()
    daemon_harness.reload_config(web_client.build_config(page="ingress_proxy: 127.0.0.1"))
    wait_until(lambda: "frame-ancestors 'self'" in (get_policy() or ""))


@pytest.mark.parametrize(
    ("page", "expected"),
    [
        (WebConfig(), "http://127.0.0.1:8130/"),
        (WebConfig(address="0.0.0.0"), f"http://{socket.gethostname()}.local:8130/"),
        (WebConfig(address="0.0.0.0", host_name="guard.lan"), "http://guard.lan:8130/"),
        (WebConfig(public_url="https://example.org/guard"), "https://example.org/guard/"),
        (WebConfig(address="0.0.0.0", ingress_proxy=PROXY), None),
        (None, None),
    ],
)
def test_clip_url_names_reachable_address_only_with_clips_on(page, expected):
    config = Config(page=page, clips=ClipsConfig())
    assert build_clip_url(config, build_alert(1)) == (expected and f"{expected}api/clips/a-1")
    assert (
        build_clip_url(config, build_alert(1, "overcrowding"))
        is build_clip_url(Config(page=page), build_alert(1))
        is None
    )


def test_server_guards_every_route_that_changes_state(web_client):
    web_client.start_daemon(page="password: pw")
    routes = ["PUT mode", "PUT mute", "DELETE mute", "POST test", "PUT rules/siren", "DELETE rules/siren"]
    routes += ["POST recordings", "DELETE recordings/a", "POST sounds", "DELETE sounds/a", "DELETE marks/a-1"]
    for method, path in map(str.split, routes):
        send_request = partial(web_client.send_request, f"/api/{path}", method, "{}")
        assert send_request(Origin=web_client.url).status == 401
        assert send_request(Authorization=encode_basic_auth("pw")).status == 403
        assert send_request(Authorization=encode_basic_auth("pw"), Origin="http://other.example").status == 403


def test_server_rejects_bad_requests_without_logging(web_client, caplog):
    web_client.start_daemon()
    expected_statuses = {
        "/../server.py": 403,
        "/%00": 404,
        "/%ff": 400,
        "/api/clips/..%2Fhistory": 404,
        "/api/live?place=x": 200,
        f"/api/clips/{'a' * 300}": 404,
        "/api/timeline?day=2027-13-01": 400,
        "/api/timeline?day=9999-12-31": 400,
        "/api/timeline?day=0001-01-01": 400,
        "/api/timeline?cursor=1": 400,
        f"/api/timeline?cursor={'9' * 30}_1&place=%27%00&label=%22": 200,
        "/api/timeline?limit=0": 400,
        "/api/chart?days=100000": 400,
        "/api/rules?place=x": 404,
        "/api/rules/constructor/peaks": 200,
    }
    expected_statuses[f"/api/live?run={web_client.get_live_state()['run']}&version=new"] = 400
    assert {path: web_client.send_request(path).status for path in expected_statuses} == expected_statuses
    assert web_client.send_request("/", "POST", Origin=web_client.url).status == 405
    assert [record for record in caplog.records if record.name.startswith("tornado")] == []


def test_server_with_port_in_use_retries_while_detection_continues(web_client, daemon_harness, caplog):
    with socket.create_server(("127.0.0.1", web_client.port)):
        daemon_harness.start(web_client.build_config())
        assert daemon_harness.trigger_alert()
        wait_until(lambda: "the web UI cannot listen" in caplog.text)
    wait_until(web_client.try_get_index)
    daemon_harness.reload_config()
    wait_until(lambda: not web_client.try_get_index())


def test_live_feed_without_viewer_keeps_scores_but_computes_no_spectrum(web_client, daemon_harness, monkeypatch):
    monkeypatch.setattr(live_feed, "MAX_LIVE_AGE_SECONDS", 600)
    web_client.start_daemon()
    web_client.trigger_stored_alert()
    monkeypatch.setattr(live_feed, "VIEWER_TIMEOUT_SECONDS", 600)
    audio = web_client.get_live_state("place=hall")["audio"]
    assert max(step["scores"][audio["labels"].index("loud_noise")] for step in audio["steps"]) > 0.5
    assert not any(step["spectrum"] for step in audio["steps"])
    daemon_harness.play_audio(build_scene(25))
    wait_until(lambda: all(step["spectrum"] for step in web_client.get_live_state("place=hall")["audio"]["steps"]))
    response = web_client.get_live_state("place=hall")
    assert len(response["audio"]["steps"]) == live_feed.MAX_BUFFERED_STEPS
    assert not web_client.get_live_state(f"place=hall&run={response['run']}&after=1000")["audio"]["steps"]


def test_server_with_stalled_clients_delays_no_alert_and_accepts_new_clients(web_client, daemon_harness, exit_stack):
    web_client.start_daemon()
    stalled_sockets = [
        exit_stack.enter_context(socket.create_connection(("127.0.0.1", web_client.port)))
        for _ in range(server.MAX_CONNECTIONS + 1)
    ]
    stalled_sockets[-1].sendall(b"GET /api/live?place=hall HTTP/1.1\r\nHost: localhost\r\n\r\n" * 200)
    stalled_sockets[-2].sendall(b"GET / HT")
    assert web_client.trigger_stored_alert() == daemon_harness.console.starts[0].id
    assert stalled_sockets[0].recv(1) == b""


def test_static_files_have_their_content_type_and_security_headers(web_client):
    web_client.start_daemon()
    for path, content_type in (("/", "html"), ("/main.js", "javascript"), ("/style.css", "css"), ("/icon.svg", "svg")):
        response = web_client.send_request(path)
        assert response.status == 200 and content_type in response.headers["Content-Type"]
        assert "default-src 'self'" in response.headers["Content-Security-Policy"]
        assert response.headers["Cache-Control"] == "no-store"
