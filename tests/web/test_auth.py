"""Access control. The app shows where people have been, so every route needs the token."""

import re
import socket
import subprocess
import sys
from types import SimpleNamespace

import httpx
import psutil
from live_rig import find_free_port, wait_until
from playwright.sync_api import expect
from web.helpers import TOKEN, read_reviews, serve_on_thread

from reidkit.web.static_files import STATIC_URL


def test_every_route_needs_the_token(app):
    paths = app.get("/openapi.json").json()["paths"]
    routes = [(method, re.sub(r"{\w+}", "1", path)) for path, methods in paths.items() for method in methods]
    pages = "/", "/review", "/tracks/1", f"{STATIC_URL}/app.css", "/openapi.json", "/login", "/nothing"
    routes += [("get", path) for path in pages]
    assert len(routes) > 30
    for method, path in routes:
        for authorization in ("Basic eDp5", "Bearer wrong"):
            assert app.request(method, path, headers={"Authorization": authorization}).status_code == 401


def test_a_browser_may_cache_only_scripts_and_stylesheets(app):
    for path in ("/review", "/api/people", "/tracks/1/crops/0.jpg", "/tracks/1/preview.mp4", "/tracks.csv"):
        assert app.get(path).headers["Cache-Control"] == "no-store"
    assert "immutable" in app.get(f"{STATIC_URL}/app.js").headers["Cache-Control"]


def test_other_hosts_and_sites_are_refused_even_with_the_token(app):
    assert app.get("/tracks/1/crops/0.jpg").status_code == 200
    for headers in [
        {"Host": "elsewhere.example"},
        {"Host": "127.0.0.1.elsewhere.example"},
        {"Origin": "http://elsewhere.example"},
        {"Origin": "null"},
        {"Origin": "http://127.0.0.1:1"},
        {"Sec-Fetch-Site": "cross-site", "Sec-Fetch-Dest": "image"},
    ]:
        assert app.get("/tracks/1/crops/0.jpg", headers=headers).status_code in (400, 403), headers


def test_no_route_reads_another_file(app, tmp_path):
    (tmp_path / "other.jpg").write_bytes(app.get("/tracks/1/crops/0.jpg").content)
    paths = [f"{STATIC_URL}/%2e%2e%2fauth.py", "/gallery/photo.jpg?name=..", f"/gallery/photo.jpg?name={tmp_path}"]
    paths += [f"/api/search?video={tmp_path}/other.jpg", f"/footage.mp4?video={tmp_path}/other.jpg"]
    for path in [*paths, "/packs/..%2Fother.zip", "/tracks/9" + "9" * 30]:
        assert 400 <= app.get(path).status_code < 500, path


def test_a_large_upload_is_refused_before_it_is_sent(app):
    with socket.create_connection((app.base_url.host, app.base_url.port), 20) as connection:
        lines = ["POST /api/uploads HTTP/1.1", "Host: 127.0.0.1", f"Authorization: {app.headers['Authorization']}"]
        connection.sendall("\r\n".join([*lines, "Content-Length: 900000000", "", ""]).encode())
        assert connection.recv(100).startswith(b"HTTP/1.1 413")


def test_a_login_redirects_only_within_the_app(app):
    for target in ("//elsewhere.example", "/\\elsewhere.example", "https://elsewhere.example", "/\t/elsewhere.example"):
        location = app.post("/login", params={"next": target}, data={"token": TOKEN}).headers["Location"]
        assert re.match(r"/[^/\\\s]", location), location


def test_the_login_keeps_the_address_and_reports_a_wrong_token(app, open_page):
    page = open_page(app, "/review?status=named&token=outdated", is_logged_in=False)
    expect(page.get_by_role("alert")).to_have_text("That token is not correct.")
    assert "outdated" not in page.url
    for token in ("mistyped", TOKEN):
        page.get_by_label("Token").fill(token)
        with page.expect_navigation():
            page.keyboard.press("Enter")
        assert token not in page.url
    expect(page).to_have_url(re.compile(r"/review\?status=named(#.*)?$"))

    page.context.clear_cookies()
    page.keyboard.press("y")
    expect(page.get_by_role("status")).to_have_text("The token has changed. Reload this page to enter it.")


def test_an_open_page_keeps_working_through_a_restart(run, open_page, monkeypatch):
    monkeypatch.delenv("REIDKIT_TOKEN", raising=False)
    port = find_free_port()
    with serve_on_thread(run, port=port) as link:
        page = open_page(SimpleNamespace(base_url=link.partition("?")[0]), f"/review?{link.partition('?')[2]}", False)
    with serve_on_thread(run, port=port):
        page.keyboard.press("y")
        wait_until(lambda: read_reviews(run), "the review")


def test_the_command_listens_on_loopback_and_keeps_its_token_through_a_restart(run, monkeypatch):
    monkeypatch.delenv("REIDKIT_TOKEN", raising=False)
    command, tokens = [sys.executable, "-m", "reidkit", "serve", run, "--port", "0", "--device", "cpu"], []
    for _ in range(2):
        with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
            try:
                link = process.stdout.readline().split()[1]
                response = httpx.get(link, follow_redirects=True, timeout=60)
                connections = psutil.Process(process.pid).net_connections()
            finally:
                process.terminate()
        assert response.status_code == 200 and "token" not in str(response.url) and process.returncode == 0
        assert [connection.laddr.ip for connection in connections if connection.status == "LISTEN"] == ["127.0.0.1"]
        tokens.append(link.partition("token=")[2])
    assert tokens[0] == tokens[1] != ""
    assert not [path for path in run.rglob("*") if path.is_file() and tokens[0].encode() in path.read_bytes()]
