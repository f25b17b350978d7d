import re
import signal

import pytest

import turnlog
from support.cli import start
from support.server import Call, ScriptedServer
from support.serving import TOKEN, Served, path

ANONYMOUS = {"Authorization": None}
READS = ["", "/events", "/events/1", "/page", "/outline", "/context", "/explain", "/verify"]
READS += ["/requests/1", "/requests/1/diff"]
ROUTES = [
    *(("GET", f"/api/{name}") for name in ("server", "sessions", "usage", "cache", "images/00")),
    *(("GET", path("s", rest)) for rest in READS),
    *(("POST", path("s", f"/{name}")) for name in ("messages", "approval", "abort", "fork")),
    ("GET", "/%61pi/sessions"),
]


@pytest.fixture(scope="module")
def served(tmp_path_factory):
    folder = tmp_path_factory.mktemp("access")
    with (
        ScriptedServer(lambda body: "hi") as provider,
        Served(folder / "log.db", provider=provider, cwd=folder) as served,
    ):
        yield served


def cookie_of(served):
    answer = served.ask("GET", f"/?token={TOKEN}", headers=ANONYMOUS)
    return {**ANONYMOUS, "Cookie": answer.headers["Set-Cookie"].partition(";")[0]}


@pytest.mark.parametrize(("method", "route"), ROUTES)
def test_every_route_needs_the_token(served, method, route):
    name = cookie_of(served)["Cookie"].partition("=")[0]
    for headers in (
        ANONYMOUS,
        {"Authorization": "Bearer é"},
        {"Authorization": "Bearer"},
        {**ANONYMOUS, "Cookie": f"{name}=wrong"},
    ):
        assert served.ask(method, route, headers=headers).status == 401
    assert served.ask(method, f"{route}?token={TOKEN}", headers=ANONYMOUS).status == 401


def test_the_link_is_traded_for_a_cookie(served):
    answer = served.ask("GET", f"/sessions/a%2Fb/3?tab=event&token={TOKEN}", headers=ANONYMOUS)
    assert (answer.status, answer.headers["Location"]) == (303, "/sessions/a%2Fb/3?tab=event")
    cookie = answer.headers["Set-Cookie"]
    assert ("HttpOnly" in cookie, "SameSite=Strict" in cookie, TOKEN in cookie) == (1, 1, 0)
    assert served.ask("GET", "/api/sessions", headers=cookie_of(served)).status == 200
    assert "Set-Cookie" not in served.ask("GET", "/?token=wrong", headers=ANONYMOUS).headers


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({}, 403),
        ({"Origin": "null"}, 403),
        ({"Origin": "https://other.test"}, 403),
        ({"Origin": "http://127.0.0.1:1"}, 403),
        ({"Sec-Fetch-Site": "same-site"}, 403),
        ({"Sec-Fetch-Site": "cross-site", "Origin": "{url}"}, 403),
        ({"Origin": "{url}"}, 202),
        ({"Sec-Fetch-Site": "same-origin"}, 202),
    ],
)
def test_a_cookie_writes_only_from_the_viewer(served, headers, status):
    headers = {name: value.format(url=served.url) for name, value in headers.items()}
    answer = served.ask("POST", path("s", "/messages"), {"text": "a"}, cookie_of(served) | headers)
    assert answer.status == status
    assert "Access-Control-Allow-Origin" not in answer.headers


@pytest.mark.parametrize(
    ("host", "status"),
    [("LocalHost:80", 200), ("[::1]:1", 200), ("other.test", 403), ("127.0.0.1.other.test", 403)],
)
def test_the_host_must_be_local(served, host, status):
    for route in ("/", "/api/sessions"):
        assert served.ask("GET", route, headers={"Host": host}).status == status


@pytest.mark.parametrize("route", ["/", "/static/main.js", "/api/sessions", "/nothing"])
def test_every_answer_has_the_policy(served, route):
    headers = served.ask("GET", route).headers
    assert headers["Content-Security-Policy"].startswith("default-src 'none'; script-src 'self';")
    assert headers["X-Content-Type-Options"] == "nosniff"


def test_only_the_viewers_files_are_served(served):
    assert served.ask("GET", "/static/..%2Faccess.py").status == 404


def test_a_tool_does_not_inherit_the_token(db, tmp_path):
    script = [Call("bash", {"command": "echo token=$TURNLOG_TOKEN."}), "done"]
    with (
        ScriptedServer(script) as provider,
        Served(db, "--yes", provider=provider, cwd=tmp_path) as served,
    ):
        served.send("s", "look")
        assert "token=." in served.events_until("s", "tool.finished")[-1]["text"]


@pytest.mark.parametrize(("token", "query"), [("", r"\?token=[\w-]{32}"), ("chosen", "")])
def test_it_prints_a_token_only_if_it_made_it(db, token, query):
    turnlog.open(db, create=True).close()
    with start("serve", "--db", db, "--port", 0, env={"TURNLOG_TOKEN": token}) as process:
        line = process.stdout.readline().decode()
        process.send_signal(signal.SIGINT)
        assert process.wait(20) == 0
    assert re.fullmatch(rf"http://127\.0\.0\.1:\d+/{query}\n", line)
