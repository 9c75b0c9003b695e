"""Whole-process workloads on one 1080p video, shared by gpu.py and server.py."""

import csv
import json
import os
import signal
import subprocess
import sys
import tempfile
import threading
import time
from contextlib import contextmanager
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import av
import psutil
from timing import measure_command

GOP_FRAMES = 50
DECODE_SCRIPT = """
import av, sys
from av.codec.hwaccel import HWAccel
from concurrent.futures import ThreadPoolExecutor
decoder, thread_count, *paths = sys.argv[1:]
def decode_file(path):
    hwaccel = HWAccel("cuda", options={"primary_ctx": "1"}, is_hw_owned=True) if decoder == "nvdec" else None
    with av.open(path, hwaccel=hwaccel) as container:
        container.streams.video[0].thread_count = 1
        return sum(1 for _ in container.decode(video=0))
assert all(ThreadPoolExecutor(int(thread_count)).map(decode_file, paths))
"""


def write_cuts(video_path, directory, file_count, suffix=".mp4"):
    """Overlapping cuts of equal length, each starting one keyframe later. Returns their total number of frames."""
    directory.mkdir()
    frame_count = 0
    for index in range(file_count):
        with av.open(video_path) as source, av.open(directory / f"camera{index}{suffix}", "w") as target:
            stream = target.add_stream_from_template(source.streams.video[0])
            packets = [packet for packet in source.demux(video=0) if packet.dts is not None]
            for packet in packets[GOP_FRAMES * index : len(packets) - GOP_FRAMES * (file_count - 1 - index)]:
                packet.stream = stream
                target.mux(packet)
                frame_count += 1
    return frame_count


@contextmanager
def limit_cores(core_count):
    """Processes that start within the block run on this many cores."""
    cores = os.sched_getaffinity(0)
    os.sched_setaffinity(0, sorted(cores)[:core_count])
    try:
        yield
    finally:
        os.sched_setaffinity(0, cores)


def measure_decoding(directory, decoder="cpu"):
    """Decodes every frame without converting it, with one file for each core, or on NVDEC all files at once."""
    paths = sorted(directory.iterdir())
    thread_count = len(paths) if decoder == "nvdec" else len(os.sched_getaffinity(0))
    return measure_command(sys.executable, "-c", DECODE_SCRIPT, decoder, thread_count, *paths)


def measure_match(source, gallery, *options, environment=None):
    """Seconds, CPU seconds, peak megabytes and the set of names."""
    with tempfile.TemporaryDirectory() as run_directory:
        command = [sys.executable, "-m", "reidkit", "match", source, "--gallery", gallery, "--out", run_directory]
        figures = measure_command(*command, *options, environment=environment)
        rows = csv.DictReader(Path(run_directory, "sightings.csv").read_text(encoding="utf-8-sig").splitlines())
    return *figures, {row["person"] for row in rows}


class _QuietHandler(SimpleHTTPRequestHandler):
    def log_message(self, *_):
        pass


def measure_cameras(video_path, gallery, device, seconds, camera_count=8, worker_count=4, environment=None):
    """Peak host megabytes of all processes, and of the inference server alone, while cameras play over HTTP.

    Memory is the proportional set size, which counts a page that processes share once.
    """
    with tempfile.TemporaryDirectory() as name:
        directory = Path(name)
        write_cuts(video_path, directory / "cameras", camera_count, ".ts")
        server = ThreadingHTTPServer(("127.0.0.1", 0), partial(_QuietHandler, directory=directory / "cameras"))
        server.handle_error = lambda *_: None  # The cameras disconnect in the middle of a response.
        thread = threading.Thread(target=server.serve_forever)
        thread.start()
        urls = {f"c{index}": f"http://127.0.0.1:{server.server_port}/camera{index}.ts" for index in range(camera_count)}
        site = {"cameras": urls, "gallery": str(gallery.absolute()), "out": "run", "workers": worker_count}
        (directory / "site.yaml").write_text(json.dumps(site | {"device": device}))
        command = [sys.executable, "-m", "reidkit", "match", "--config", directory / "site.yaml"]
        environment = os.environ | {"no_proxy": "127.0.0.1"} | (environment or {})
        with (directory / "events").open("w") as events:
            process = psutil.Popen(command, stdout=events, stderr=subprocess.PIPE, text=True, env=environment)
        try:
            total_mb = server_mb = 0
            for _ in range(int(seconds)):
                time.sleep(1)
                sizes = {x: x.memory_full_info().pss / 1e6 for x in [process, *process.children(recursive=True)]}
                total_mb = max(total_mb, sum(sizes.values()))
                server_mb = max([server_mb, *(size for x, size in sizes.items() if "run_server" in str(x.cmdline()))])
        finally:
            process.send_signal(signal.SIGTERM)
            log = process.communicate()[1]
            server.shutdown()
            thread.join()
        if process.returncode:
            sys.exit(log)
        return total_mb, server_mb, len((directory / "events").read_text().splitlines()), "drops frames" in log
