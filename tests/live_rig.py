"""Test servers on 127.0.0.1: an RTSP server, cameras that publish to it, a webhook, and a reidkit process."""

import base64
import hashlib
import json
import os
import shutil
import signal
import socket
import subprocess
import sys
import threading
import time
from collections.abc import Callable
from contextlib import closing, suppress
from fractions import Fraction
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import count, islice
from pathlib import Path
from urllib.error import HTTPError
from urllib.request import urlopen

import av
import numpy as np
import pytest
from footage import DEMO_CLIP, write_video
from prometheus_client.parser import text_string_to_metric_families

MEDIAMTX_INSTALL_HINT = "conda install -c conda-forge mediamtx"
PASSWORD = "Zq7x@Wv3k/Jm5t#? 100%+&"  # mediamtx takes no colon
TIMEOUT_S = 45

os.environ["no_proxy"] = "127.0.0.1"


def require_program(program: str, hint: str) -> str:
    """Return the program's path. If it is missing, the test is skipped, or in CI fails."""
    if not (path := shutil.which(program)):
        (pytest.fail if os.environ.get("CI", "").lower() in ("true", "1") else pytest.skip)(f"needs {program}: {hint}")
    return path


def find_free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def wait_until(predicate: Callable[[], object], description: str = "the condition"):
    deadline = time.monotonic() + TIMEOUT_S
    while not (result := predicate()):
        assert time.monotonic() < deadline, f"timed out waiting for {description}"
        time.sleep(0.05)
    return result


def write_camera_clip(path: Path, first: int = 0, frames: int = 220, size=(768, 576), blank: bool = False) -> Path:
    """Part of the demo clip, encoded as a camera would. In a .ts file each keyframe states the frame size."""
    with av.open(str(DEMO_CLIP)) as source:
        images = (frame.reformat(*size, "rgb24").to_ndarray() for frame in islice(source.decode(video=0), first, None))
        images = (image * (not blank) for image in islice(images, frames))
        return write_video(path, images, options={"preset": "veryfast", "bf": "0", "crf": "21"})


def write_still_clip(path: Path, frame: int, size=(768, 576)) -> Path:
    """One frame of the demo clip for six seconds, with sensor noise."""
    with av.open(str(DEMO_CLIP)) as source:
        image = next(islice(source.decode(video=0), frame, None)).reformat(*size, "rgb24").to_ndarray()
    noise = np.random.default_rng(0).integers(0, 3, (60, *image.shape[:2], 1), np.uint8)
    return write_video(
        path,
        (image.clip(0, 250) + offsets for offsets in noise),
        options={"preset": "veryfast", "bf": "0", "crf": "21"},
    )


class WebServer:
    """Handles a GET by calling `serve` with the request. Records each POSTed event for which `get_status` is 200."""

    def __init__(self, serve: Callable[[BaseHTTPRequestHandler], None] = lambda request: None, tls=None) -> None:
        self.status = 200
        self.get_status: Callable[[dict], int] = lambda event: self.status
        self.events: list[dict] = []
        self.requests: list[tuple[str, str | None]] = []
        """Each path and Authorization header."""
        owner = self

        class Handler(BaseHTTPRequestHandler):
            def do_GET(self) -> None:
                owner.requests.append((self.path, self.headers["Authorization"]))
                with suppress(ConnectionError):
                    serve(self)

            def do_POST(self) -> None:
                owner.requests.append((self.path, self.headers["Authorization"]))
                event = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
                if (status := owner.get_status(event)) == 200:
                    owner.events.append(event)
                self.send_response(status)
                self.send_header("Location", "/elsewhere")
                self.end_headers()

            def log_message(self, *_: object) -> None:
                pass

        self._server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        if tls:
            self._server.socket = tls.wrap_socket(self._server.socket, server_side=True)
        self.host = f"127.0.0.1:{self._server.server_port}"
        threading.Thread(target=self._server.serve_forever, args=[0.05], daemon=True).start()

    def close(self) -> None:
        self._server.shutdown()
        self._server.server_close()


class RtspServer:
    """Anyone may publish, and `viewer` may read with PASSWORD."""

    def __init__(self, directory: Path) -> None:
        self.port, self._config_path = find_free_port(), directory / "mediamtx.yml"
        password_hash = "sha256:" + base64.b64encode(hashlib.sha256(PASSWORD.encode()).digest()).decode()
        settings = dict.fromkeys(["rtmp", "hls", "webrtc", "srt"], False) | {
            "rtspAddress": f"127.0.0.1:{self.port}",
            "rtspTransports": ["tcp"],
            "readTimeout": "60s",
            "authInternalUsers": [
                {"user": "any", "permissions": [{"action": "publish"}]},
                {"user": "viewer", "pass": password_hash, "permissions": [{"action": "read"}]},
            ],
            "paths": {"all_others": None},
        }
        self._config_path.write_text(json.dumps(settings))
        self._publishers: list[RtspPublisher] = []
        self.start()

    def start(self) -> None:
        def is_listening() -> bool:
            with socket.socket() as probe:
                return probe.connect_ex(("127.0.0.1", self.port)) == 0

        self._process = subprocess.Popen(["mediamtx", self._config_path], stdout=subprocess.DEVNULL)
        wait_until(is_listening, "mediamtx")

    def kill(self) -> None:
        self._process.kill()
        self._process.wait()

    def freeze(self, frozen: bool = True) -> None:
        self._process.send_signal(signal.SIGSTOP if frozen else signal.SIGCONT)

    def get_url(self, name: str, password: str = PASSWORD) -> str:
        return f"rtsp://viewer:{password}@127.0.0.1:{self.port}/{name}"

    def publish(self, name: str, clip: Path, skip: int = 0) -> "RtspPublisher":
        self._publishers.append(RtspPublisher(f"rtsp://127.0.0.1:{self.port}/{name}", clip, skip))
        return self._publishers[-1]

    def close(self) -> None:
        self.kill()
        for camera in self._publishers:
            camera.close()


class RtspPublisher:
    """Sends a clip without B-frames in a loop at 10 frames/s, from frame `skip` on."""

    def __init__(self, url: str, clip: Path, skip: int = 0) -> None:
        self.sent: list[tuple[float, Path, int]] = []
        """When each frame was sent, with its clip and number."""
        self.paused = False
        self._url, self._closed, self._next = url, threading.Event(), (clip, skip)
        self._thread = threading.Thread(target=self._run, daemon=True)
        self._thread.start()

    def play(self, clip: Path, skip: int = 0) -> None:
        """Switch to another clip, within the same connection."""
        self._next = clip, skip

    def close(self) -> None:
        self._closed.set()
        self._thread.join(10)

    def _run(self) -> None:
        options = {"rtsp_transport": "tcp"}
        while not self._closed.wait(0.1):
            with (
                suppress(av.FFmpegError),
                av.open(str(self._next[0])) as template,
                av.open(self._url, "w", "rtsp", container_options=options) as output,
                closing(self._iterate_packets()) as packets,
            ):
                stream, start_time = output.add_stream_from_template(template.streams.video[0]), time.monotonic()
                for tick in count():
                    if self._closed.wait(start_time + tick / 10 - time.monotonic()):
                        break
                    packet, *origin = next(packets)
                    packet.stream, packet.time_base, packet.pts, packet.dts = stream, Fraction(1, 10), tick, tick
                    if not self.paused:
                        packet.duration = 1
                        output.mux_one(packet)
                        self.sent.append((time.time(), *origin))

    def _iterate_packets(self):
        while True:
            clip, skip = playing = self._next
            with av.open(str(clip)) as source:
                for number, packet in enumerate(source.demux(video=0)):
                    if playing is not self._next:
                        break
                    if packet.size and number >= skip:
                        yield packet, clip, number
            if playing is self._next:
                self._next = clip, 0


class LiveRunProcess:
    """`reidkit match` or `serve` in a subprocess, with metrics enabled."""

    def __init__(self, *arguments: object, job: str = "match", **popen_options: object) -> None:
        self.port = find_free_port()
        self.events: list[dict] = []
        self.log: list[str] = []
        command = [sys.executable, "-m", "reidkit", job, *map(str, arguments), "--metrics", str(self.port)]
        self.process = subprocess.Popen(
            command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True, **popen_options
        )
        self._readers = [
            threading.Thread(target=self.events.extend, args=[map(json.loads, self.process.stdout)], daemon=True),
            threading.Thread(target=self.log.extend, args=[self.process.stderr], daemon=True),
        ]
        for reader in self._readers:
            reader.start()

    def get(self, path: str) -> tuple[int, str]:
        assert self.process.poll() is None, "".join(self.log)
        try:
            with urlopen(f"http://127.0.0.1:{self.port}{path}", timeout=30) as response:
                return response.status, response.read().decode()
        except HTTPError as error:
            return error.code, error.read().decode()
        except OSError:
            return 0, ""

    def scrape_metrics(self) -> Callable[..., float]:
        """Scrape once, and return a function that sums the samples with a given name and labels."""
        samples = [
            sample for family in text_string_to_metric_families(self.get("/metrics")[1]) for sample in family.samples
        ]
        return lambda name, **labels: sum(
            sample.value for sample in samples if sample.name == name and labels.items() <= sample.labels.items()
        )

    def get_metric(self, name: str, **labels: str) -> float:
        return self.scrape_metrics()(name, **labels)

    def list_events(self, kind: str, **fields: object) -> list[dict]:
        return [event for event in list(self.events) if ({"event": kind} | fields).items() <= event.items()]

    def stop(self, signal_number: int = signal.SIGTERM) -> int:
        self.process.send_signal(signal_number)
        status = self.process.wait(TIMEOUT_S)
        for reader in self._readers:
            reader.join()
        self.process.stdout.close()
        self.process.stderr.close()
        return status
