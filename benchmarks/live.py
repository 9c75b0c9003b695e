"""Live cameras, on a real RTSP server: how many streams one machine follows, and whether a long run stays flat.

    python benchmarks/live.py streams [--cameras 8] [--seconds 60] [--grid] [--workers N]
    python benchmarks/live.py soak [--cameras 2] [--seconds 1200]

Needs mediamtx on PATH. Every camera sends the demo clip (PETS 2009) in a loop at 10 frames/s, each from another
offset. The server and the cameras run on the same cores as reidkit, and with --grid so does a Chromium that shows
the app's live grid.
"""

import argparse
import itertools
import json
import shutil
import statistics
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from datetime import datetime
from pathlib import Path

import psutil

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from footage import DEMO_GALLERY
from live_rig import (
    MEDIAMTX_INSTALL_HINT,
    LiveRunProcess,
    RtspPublisher,
    RtspServer,
    WebServer,
    wait_until,
    write_camera_clip,
)

from reidkit.cli.tables import print_table
from reidkit.live.metrics import DELAY_BUCKETS_S

APPEARANCES = 5


def _parse_epoch(timestamp: str) -> float:
    return datetime.fromisoformat(timestamp).timestamp()


def list_processes(watcher: LiveRunProcess) -> list[psutil.Process]:
    process = psutil.Process(watcher.process.pid)
    return [process, *process.children(recursive=True)]


def measure_streams(watcher: LiveRunProcess, cameras: list[RtspPublisher], clip: Path, seconds: float) -> None:
    def read_counters() -> list[float]:
        metric = watcher.scrape_metrics()
        counts = [metric(f"reidkit_{name}") for name in ("frames_total", "frames_dropped_total")]
        delays = [metric(f"reidkit_delay_seconds_{name}") for name in ("sum", "count")]
        within = [metric("reidkit_delay_seconds_bucket", le=str(float(limit))) for limit in DELAY_BUCKETS_S]
        return [
            time.monotonic(),
            sum(sum(x.cpu_times()[:2]) for x in list_processes(watcher)),
            *counts,
            *delays,
            *within,
        ]

    before = read_counters()
    time.sleep(seconds)
    elapsed_s, cpu, frames, dropped, delay, processed_count, *within = (
        b - a for a, b in zip(before, read_counters(), strict=True)
    )

    def format_delay_bound(fraction: float) -> str:
        limits = [
            limit for limit, count in zip(DELAY_BUCKETS_S, within, strict=True) if count >= fraction * processed_count
        ]
        return f"under {limits[0]} s" if limits else f"over {DELAY_BUCKETS_S[-1]} s"

    opened = [
        _parse_epoch(event["time"]) - _parse_epoch(event["start_time"]) for event in watcher.list_events("opened")
    ]
    blank, waits = write_camera_clip(clip.with_name("blank.ts"), frames=10, blank=True), []
    for _ in range(APPEARANCES):  # one camera cuts from an empty image to brown-jacket in clear view
        cameras[0].play(blank)
        time.sleep(5)
        opened_count, sent = len(watcher.list_events("opened", camera="1")), len(cameras[0].sent)
        cameras[0].play(clip, skip=40)
        event = wait_until(lambda opened_count=opened_count: watcher.list_events("opened", camera="1")[opened_count:])[
            0
        ]
        cut = next(timestamp for timestamp, source, _ in cameras[0].sent[sent:] if source == clip)
        waits.append(_parse_epoch(event["time"]) - cut)
    rows = [
        ("Streams", len(cameras)),
        ("Frames received per second", f"{frames / elapsed_s:.1f}"),
        ("Frames dropped", f"{dropped / frames:.2%}"),
        ("Delay, mean", f"{delay / processed_count:.2f} s"),
        ("Delay, 99% of frames", format_delay_bound(0.99)),
        ("Delay, all frames", format_delay_bound(1)),
        ("From the start of a track to 'opened', median", f"{statistics.median(opened):.1f} s"),
        ("From a clear view being sent to 'opened'", f"{min(waits):.1f} to {max(waits):.1f} s"),
        ("Cores used by reidkit", f"{cpu / elapsed_s:.2f}"),
        ("Memory", f"{sum(x.memory_full_info().pss for x in list_processes(watcher)) / 1e6:.0f} MB"),
    ]
    print_table(["", "Measured"], rows)


def run_soak_test(
    watcher: LiveRunProcess,
    server: RtspServer,
    cameras: list[RtspPublisher],
    clip: Path,
    webhook: WebServer,
    seconds: float,
) -> None:
    sizes = itertools.cycle([write_camera_clip(clip.with_name("other.ts"), size=(640, 480)), clip])

    def restart_server() -> None:
        server.kill()
        time.sleep(2)
        server.start()

    def freeze_server() -> None:
        server.freeze()
        time.sleep(7)
        server.freeze(False)

    def stall_one_camera_and_the_webhook() -> None:
        cameras[0].paused, webhook.status = True, 503
        time.sleep(7)
        cameras[0].paused, webhook.status = False, 200
        cameras[-1].play(next(sizes))

    start_time, samples, recoveries = time.monotonic(), [], []
    for fault in itertools.cycle([restart_server, freeze_server, stall_one_camera_and_the_webhook]):
        time.sleep(10)
        if (elapsed_s := time.monotonic() - start_time) >= seconds:
            break
        usage = [(x.memory_full_info().pss / 1e6, x.num_threads(), x.num_fds()) for x in list_processes(watcher)]
        samples.append((elapsed_s, *map(sum, zip(*usage, strict=True))))
        fault()
        recovery_start = time.monotonic()
        time.sleep(0.3)
        wait_until(lambda: watcher.get_metric("reidkit_camera_up") == len(cameras))
        recoveries.append(time.monotonic() - recovery_start)
    rows = []
    for fifth, group in itertools.groupby(samples, lambda sample: int(5 * sample[0] / seconds)):
        _, memory, threads, files = zip(*group, strict=True)
        span = f"{fifth * seconds / 300:.0f} to {(fifth + 1) * seconds / 300:.0f}"
        rows.append((span, f"{statistics.median(memory):.0f}", max(threads), max(files)))
    print_table(["Minutes", "Memory (MB, median)", "Most threads", "Most open files"], rows)
    connections = watcher.get_metric("reidkit_connections_total")
    print(f"{len(recoveries)} faults, {connections:.0f} connections, slowest recovery {max(recoveries):.1f} s")
    status = watcher.stop()
    lost = {event["event_id"] for event in watcher.events} - {event["event_id"] for event in webhook.events}
    print(f"{len(watcher.events)} events, of which {len(lost)} did not reach the webhook; exit status {status}")


@contextmanager
def open_live_grid(watcher: LiveRunProcess, cameras: int) -> Iterator[None]:
    from playwright.sync_api import sync_playwright

    link = wait_until(lambda: [line.split()[1] for line in watcher.log if line.startswith("Open ")])[0]
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(
            executable_path=shutil.which("chromium"), args=["--disable-background-networking"]
        )
        page = browser.new_page(viewport={"width": 1920, "height": 1080})
        page.goto(link)
        wait_until(lambda: page.locator(".camera[data-number]").count() == cameras, "every camera's picture")
        yield


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("case", choices=["streams", "soak"])
    parser.add_argument("--cameras", type=int)
    parser.add_argument("--seconds", type=float)
    parser.add_argument("--grid", action="store_true")
    parser.add_argument("--workers", type=int)
    arguments = parser.parse_args()
    if not shutil.which("mediamtx"):
        sys.exit(MEDIAMTX_INSTALL_HINT)
    is_soak = arguments.case == "soak"
    with ExitStack() as stack:
        directory = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        clip = write_camera_clip(directory / "clip.ts", size=(512, 384) if is_soak else (768, 576))
        server, webhook = stack.enter_context(closing(RtspServer(directory))), stack.enter_context(closing(WebServer()))
        names = [str(number + 1) for number in range(arguments.cameras or (2 if is_soak else 8))]
        cameras = [server.publish(name, clip, skip=30 * index % 220) for index, name in enumerate(names)]
        site = {"cameras": {name: server.get_url(name) for name in names}, "gallery": str(DEMO_GALLERY), "out": "run"}
        site |= {"webhook": f"http://{webhook.host}/events", "keep_days": 5 / 1440}  # so that expiry is at work too
        site["workers"] = arguments.workers
        (directory / "site.yaml").write_text(json.dumps(site))
        serve_options = ["--port", 0] if arguments.grid else []
        watcher = LiveRunProcess(
            "--config", directory / "site.yaml", *serve_options, job="serve" if serve_options else "match"
        )
        stack.callback(watcher.stop)
        wait_until(lambda: watcher.get_metric("reidkit_camera_up") == len(names), "the cameras")
        if arguments.grid:
            stack.enter_context(open_live_grid(watcher, len(names)))
        if is_soak:
            run_soak_test(watcher, server, cameras, clip, webhook, arguments.seconds or 1200)
        else:
            measure_streams(watcher, cameras, clip, arguments.seconds or 60)


if __name__ == "__main__":
    main()
