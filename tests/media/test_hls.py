"""HLS from real servers on 127.0.0.1, over TLS with a self-signed certificate."""

import base64
import re
from contextlib import closing

import pytest
from footage import create_quadrant_image, write_video
from live_rig import WebServer, wait_until
from media.stream_rig import create_tls_context, receive_stream

from reidkit.media import hls
from reidkit.media import stream as stream_module

FRAME_COUNT = 12
LOGIN_HEADER = "Basic " + base64.b64encode(b"viewer:s3cr3t").decode()


@pytest.fixture(autouse=True)
def disable_frame_dropping(monkeypatch):
    monkeypatch.setattr(stream_module, "MAX_AGE_S", 600)


@pytest.fixture(scope="module")
def certificate_directory(tmp_path_factory):
    return tmp_path_factory.mktemp("tls")


@pytest.fixture(scope="module")
def tls(certificate_directory):
    return create_tls_context(certificate_directory)


def write_playlist(directory, **options):
    images, encoder_options = [create_quadrant_image()] * FRAME_COUNT, {"g": "4"}
    return write_video(directory / "clip.m3u8", images, options=encoder_options, hls_time="0.4", **options)


def serve_directory(directory, tls=None, requires_login=False, supports_ranges=True):
    """`/live` redirects to the playlist, and sets a cookie that the later requests need."""

    def serve(request):
        status, headers, content = 200, {}, b""
        path = directory / request.path.partition("?")[0].removeprefix("/session").lstrip("/")
        if requires_login and request.headers["Authorization"] != LOGIN_HEADER:
            status, headers = 401, {"WWW-Authenticate": 'Basic realm="camera"'}
        elif request.path.startswith("/live"):
            status, headers = 302, {"Location": "/session/clip.m3u8", "Set-Cookie": "session=1"}
        elif not path.is_file() or (request.path.startswith("/session") and not request.headers["Cookie"]):
            status = 404
        else:
            content = path.read_bytes()
            if supports_ranges and (match := re.fullmatch(r"bytes=(\d+)-(\d+)", request.headers["Range"] or "")):
                status, content = 206, content[int(match[1]) : int(match[2]) + 1]
        request.send_response(status)
        for name, value in (headers | {"Content-Length": str(len(content))}).items():
            request.send_header(name, value)
        request.end_headers()
        request.wfile.write(content)

    return closing(WebServer(serve, tls))


def count_frames(url, **options):
    with receive_stream(url, **options) as stream:
        wait_until(lambda: stream.received_count or stream.error_message != "not connected yet")
        assert stream.received_count, stream.error_message
        return len(list(iter(stream.read_frames().__next__, None)))


def read_problem(url, **options):
    with receive_stream(url, **options) as stream:
        wait_until(lambda: stream.received_count or stream.error_message != "not connected yet")
    assert not stream.received_count
    return stream.error_message


def test_certificate_is_refused_unless_trusted_or_waived(tmp_path, tls, certificate_directory, monkeypatch):
    write_playlist(tmp_path)
    with serve_directory(tmp_path, tls) as server:
        assert "verify_tls" in read_problem(url := f"https://{server.host}/clip.m3u8") and not server.requests
        assert count_frames(url, verify_tls=False) == FRAME_COUNT
        monkeypatch.setenv("SSL_CERT_FILE", str(certificate_directory / "certificate.pem"))
        assert count_frames(url) == FRAME_COUNT


def test_segments_on_another_server_are_verified_and_get_no_login(tmp_path, tls):
    with serve_directory(tmp_path, tls) as segment_server, serve_directory(tmp_path, requires_login=True) as server:
        write_playlist(tmp_path, hls_base_url=f"https://{segment_server.host}/")
        assert "verify_tls" in read_problem(url := f"http://viewer:s3cr3t@{server.host}/clip.m3u8")
        assert count_frames(url, verify_tls=False) == FRAME_COUNT
    assert {authorization for _, authorization in segment_server.requests} == {None}


@pytest.mark.parametrize(
    ("options", "supports_ranges"),
    [
        ({"hls_segment_type": "fmp4"}, True),
        ({"hls_flags": "single_file"}, True),
        ({"hls_flags": "single_file"}, False),
        ({"hls_enc": "1", "hls_enc_key": "0123456789abcdef", "hls_enc_key_url": "clip.m3u8.key"}, True),
    ],
)
def test_every_kind_of_segment_is_read(tmp_path, tls, options, supports_ranges, monkeypatch):
    monkeypatch.chdir(tmp_path)
    playlist = write_playlist(tmp_path, **options)
    playlist.write_text(playlist.read_text().replace(f"{tmp_path}/", ""))
    with serve_directory(tmp_path, tls, supports_ranges=supports_ranges) as server:
        assert count_frames(f"https://{server.host}/clip.m3u8", verify_tls=False) == FRAME_COUNT


@pytest.mark.parametrize("path", ["live.m3u8", "live"])
def test_redirect_cookie_and_login_are_followed_and_never_logged(tmp_path, tls, path, caplog):
    caplog.set_level(1)
    write_playlist(tmp_path)
    with serve_directory(tmp_path, tls, requires_login=True) as server:
        assert count_frames(f"https://viewer:s3cr3t@{server.host}/{path}?k=s3cr3t", verify_tls=False) == FRAME_COUNT
    assert "s3cr3t" not in caplog.text


def test_expired_segment_is_skipped(tmp_path):
    write_playlist(tmp_path)
    (tmp_path / "clip1.ts").unlink()
    with serve_directory(tmp_path) as server:
        assert count_frames(f"http://{server.host}/clip.m3u8") == FRAME_COUNT - 4


def test_failures_name_their_cause(tmp_path, monkeypatch):
    write_playlist(tmp_path)
    with serve_directory(tmp_path, requires_login=True) as server:
        assert read_problem(f"http://viewer:wrong@{server.host}/clip.m3u8").endswith("the user name or password")
        assert [bool(authorization) for _, authorization in server.requests] == [False, True]
        assert "status 404" in read_problem(f"http://viewer:s3cr3t@{server.host}/other.m3u8")
        monkeypatch.setattr(hls, "MAX_RESOURCE_BYTES", 500)
        assert "exceeds" in read_problem(f"http://viewer:s3cr3t@{server.host}/clip.m3u8")
    assert "Connection refused" in read_problem(f"http://{server.host}/clip.m3u8")
