"""Streams over HTTP, from a server in this process. tests/live has those over RTSP."""

import base64
import logging
import time
from contextlib import closing
from itertools import islice, pairwise

import av.logging
import cv2
import numpy as np
import pytest
from footage import QUADRANT_COLORS, create_quadrant_image, sample_quadrant_colors, write_video
from hypothesis import given, settings
from hypothesis import strategies as st
from live_rig import WebServer, find_free_port, wait_until
from media.stream_rig import create_tls_context, receive_stream

from reidkit.media import stream as stream_module
from reidkit.media.decoder import LiveClock
from reidkit.media.frame import Frame
from reidkit.media.freeze import FreezeDetector
from reidkit.media.video import Video


def serve_mjpeg(sizes, tls=None):
    def serve(request):
        request.send_response(200)
        request.send_header("Content-Type", "multipart/x-mixed-replace; boundary=frame")
        request.end_headers()
        for size in sizes:
            jpeg = cv2.imencode(".jpg", create_quadrant_image(*size)[..., ::-1])[1].tobytes()
            request.wfile.write(b"--frame\r\nContent-Type: image/jpeg\r\nContent-Length: %d\r\n\r\n" % len(jpeg))
            request.wfile.write(jpeg + b"\r\n")
            time.sleep(0.02)

    return closing(WebServer(serve, tls))


def serve_files(directory):
    def serve(request):
        content = (directory / request.path[1:]).read_bytes()
        request.send_response(200)
        request.send_header("Content-Length", str(len(content)))
        request.end_headers()
        request.wfile.write(content)

    return closing(WebServer(serve))


@pytest.fixture
def disable_frame_dropping(monkeypatch):
    """Nothing is dropped, however slow the machine."""
    monkeypatch.setattr(stream_module, "MAX_AGE_S", 600)


def test_stream_reconnects_after_its_end_and_follows_size_changes(disable_frame_dropping):
    with (
        serve_mjpeg([(96, 64)] * 5 + [(64, 96)] * 5) as server,
        receive_stream(f"http://me:a:b@c/#@{server.host}/") as stream,
    ):
        source = stream.read_frames()
        first, second = list(iter(source.__next__, None)), list(iter(source.__next__, None))
    assert [(frame.width, frame.height) for frame in first] == [(96, 64)] * 5 + [(64, 96)] * 5
    assert sample_quadrant_colors(first[-1].to_rgb()) == pytest.approx(
        sample_quadrant_colors(create_quadrant_image()), abs=8
    )
    assert [frame.index for frame in first + second] == list(range(20))
    assert first[0].time == 0 and all(a.time < b.time for a, b in pairwise(first + second))
    assert second[0].time - first[-1].time >= stream_module.MIN_RETRY_DELAY_S


def test_the_password_is_sent_as_typed_and_never_logged(caplog, capfd):
    def reject_login(request):
        request.send_response(401)
        request.send_header("WWW-Authenticate", 'Basic realm="camera"')
        request.end_headers()

    caplog.set_level(1)
    av.logging.set_level(av.logging.TRACE)
    with (
        closing(WebServer(reject_login)) as server,
        receive_stream(f"http://me:s3cr3t:@/#@{server.host}/?k=s3cr3t") as stream,
    ):
        wait_until(lambda: "refuses" in stream.error_message)
    login = base64.b64encode(b"me:s3cr3t:@/#").decode()
    assert ("/?k=s3cr3t", f"Basic {login}") in server.requests
    output = caplog.text + "".join(capfd.readouterr())
    assert "refuses the user name or password" in output and "s3cr3t" not in output and login not in output


def test_an_unknown_certificate_is_refused_unless_trusted_or_waived(tmp_path, monkeypatch):
    tls = create_tls_context(tmp_path)
    with serve_mjpeg([(96, 64)] * 5, tls) as server:
        with receive_stream(url := f"https://{server.host}/") as stream:
            wait_until(lambda: "verify_tls" in stream.error_message)
        assert not server.requests
        with receive_stream(url, verify_tls=False) as stream:
            wait_until(lambda: stream.received_count)
        monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "certificate.pem"))
        with receive_stream(url) as stream:
            wait_until(lambda: stream.received_count)


def test_a_failure_is_logged_once(caplog, monkeypatch):
    monkeypatch.setattr(stream_module, "MIN_RETRY_DELAY_S", 0.01)
    with receive_stream(f"rtsp://127.0.0.1:{find_free_port()}/") as stream:
        wait_until(lambda: "refused" in stream.error_message)
        time.sleep(0.3)
    assert [(record.levelno, record.message) for record in caplog.records] == [
        (logging.WARNING, "door: Connection refused; trying again")
    ]


def test_frames_that_have_waited_too_long_are_dropped_and_counted(monkeypatch):
    monkeypatch.setattr(stream_module, "MAX_AGE_S", 0.2)
    with serve_mjpeg([(96, 64)] * 100) as server, receive_stream(f"http://{server.host}/") as stream:
        frame_times = []
        for frame in iter(stream.read_frames().__next__, None):
            frame_times.append(frame.time)
            time.sleep(0.1)  # five times too slow
    assert 0 < len(frame_times) < 50
    assert len(frame_times) + stream.dropped_count >= 100


def test_queue_is_bounded_while_the_reader_is_blocked(monkeypatch):
    monkeypatch.setattr(stream_module, "MAX_AGE_S", 0.02)
    with serve_mjpeg([(96, 64)] * 60) as server, receive_stream(f"http://{server.host}/") as stream:
        wait_until(lambda: stream.received_count >= 60)
    assert stream.dropped_count >= 25


@pytest.mark.parametrize("name", ["clip.mkv", "clip.ts", "clip.m3u8"])
def test_a_recording_is_played_once_with_its_own_times(tmp_path, name, disable_frame_dropping):
    write_video(tmp_path / name, [create_quadrant_image()] * 15)
    with serve_files(tmp_path) as server, receive_stream(f"http://{server.host}/{name}") as stream:
        *frames, end = stream.read_frames()
    assert (len(frames), end, stream.error_message) == (15, None, "")
    assert frames[-1].time > 0.5
    assert sample_quadrant_colors(frames[-1].to_rgb()).ravel() == pytest.approx(sum(QUADRANT_COLORS, ()), abs=8)


@settings(derandomize=True, deadline=None, max_examples=10)
@given(st.floats(0.995, 1.005), st.floats(-1e5, 1e5), st.randoms(use_true_random=True))
def test_times_keep_the_cameras_spacing_and_this_machines_clock(rate, first, random):
    clock, capture_times = LiveClock(), [1.8e9 + tick / 10 for tick in range(5000)]
    times = [
        clock(first + rate * tick / 10, capture_time + random.uniform(0, 0.09))
        for tick, capture_time in enumerate(capture_times)
    ]
    assert times == pytest.approx(capture_times, abs=0.1, rel=0)
    assert [b - a for a, b in pairwise(times[100:])] == pytest.approx([0.1] * 4899, abs=0.05)


def test_times_survive_missing_and_discontinuous_timestamps():
    clock = LiveClock()
    timestamps = [None, 50.0, 50.1, 0.0, 0.1, 9000.0, None, 9000.2]
    assert [clock(timestamp, 7 + tick / 10) for tick, timestamp in enumerate(timestamps)] == pytest.approx(
        [7 + tick / 10 for tick in range(8)]
    )
    assert clock(9000.3, 1.0) == pytest.approx(1.0)  # this machine's clock was set back


def test_snapshot_camera_is_polled(tmp_path):
    cv2.imwrite(str(tmp_path / "now.jpg"), create_quadrant_image()[..., ::-1])
    with serve_files(tmp_path) as server, receive_stream(f"http://{server.host}/now.jpg") as stream:
        frames = list(islice(stream.read_frames(), 4))
        assert None not in frames and stream.connection_count == 1
    assert all(a.time < b.time for a, b in pairwise(frames))
    assert abs(sample_quadrant_colors(frames[-1].to_rgb()) - QUADRANT_COLORS).max() < 10


@pytest.mark.parametrize(("noise", "frozen"), [(0, True), (2, False)])
def test_identical_frames_are_frozen_and_a_static_scene_is_not(tmp_path, noise, frozen):
    random, scene = np.random.default_rng(0), cv2.GaussianBlur(create_quadrant_image(320, 240), (0, 0), 9)
    images = (scene + random.integers(0, noise + 1, (240, 320, 1), np.uint8) for _ in range(200))
    video, detector = Video(write_video(tmp_path / "a.ts", images, options={"crf": "28"})), FreezeDetector(10)
    states = [detector.update(frame, frame.index % 10 == 0) for frame in video]
    assert (any(states[:99]), states[-1]) == (False, frozen)
    assert not detector.update(Frame.from_array(scene[::-1].copy(), 200, 21), is_keyframe=False)


@pytest.mark.parametrize(
    ("version", "has_hint"), [("17.1.0", True), ("19.0.1", True), ("19.1.0", False), ("20.0", False)]
)
def test_digest_hint_is_given_before_pyav_19_1(version, has_hint):
    assert ("MD5" in stream_module.get_digest_hint(version)) == has_hint
