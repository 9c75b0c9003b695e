"""Time the web app on a large run: each page, a photo search, and the start of a clip and of a thumbnail.

    python benchmarks/app.py [--tracks 100000] [--work DIR]

Times are those of Chromium, from requesting a page until it has loaded, and for a clip until it plays. The browser
shares the cores with the app. Needs chromium, the ffmpeg program and the extra `test`.
"""

import argparse
import os
import shutil
import statistics
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import httpx
import numpy as np
import psutil
from playwright.sync_api import sync_playwright
from speed_inputs import Inputs

from reidkit.api.demo import DEMO_DIRECTORY
from reidkit.cli.tables import print_table
from reidkit.files import get_cache_directory

PAGE_PATHS = [
    "/people",
    "/people?camera=camera-3",
    "/person?name=person-7",
    "/identities",
    "/identities?page=200",
    "/identities?after=2025-03-01T05:00",
    "/identities/50",
    "/identities/50/merge",
    "/identities/50/erase",
    "/review",
    "/history",
    "/gallery",
    "/gallery/photos?name=brown-jacket",
    "/gallery/erase?name=person-7",
    "/search?track=5",
    "/describe?text=red+jacket",
    "/zones?camera=camera-1",
    "/tracks/5",
    "/footage",
]
REPETITIONS, IDLE_INTERVAL_S = 5, 0.2
IS_PLAYING = "() => document.querySelector('#player video').currentTime > 0"


def measure_app(page, client, app_process, photo):
    def open_page(path):
        assert page.goto(str(client.base_url.join(path))).ok, path

    def search_by_photo(_attempt):
        open_page(f"/search?upload={client.post('/api/uploads', content=photo).json()['upload']}")

    def open_visits(_attempt):
        open_page("/visits")
        page.locator(".totals").wait_for(timeout=120_000)

    def wait_until_idle():
        """A page with a player leaves the app transcoding."""
        page.evaluate("document.querySelectorAll('video').forEach((video) => video.pause())")
        while app_process.cpu_percent(IDLE_INTERVAL_S):
            pass

    def read_cpu_times():
        browser_s = 0
        for process in psutil.Process().children(recursive=True):
            with suppress(psutil.NoSuchProcess):
                browser_s += sum(process.cpu_times()[:4]) * ("chrom" in process.name())
        return np.array([sum(app_process.cpu_times()[:2]), browser_s])

    def time_action(label, action, prepare=lambda: None):
        durations_s, cpu_times_s = [], []
        for attempt in range(REPETITIONS):
            wait_until_idle()
            prepare()
            start_cpu_s, start_time = read_cpu_times(), time.perf_counter()
            action(attempt)
            durations_s.append(time.perf_counter() - start_time)
            cpu_times_s.append(read_cpu_times() - start_cpu_s)
        figures = durations_s[0], statistics.median(durations_s), *np.median(cpu_times_s, axis=0)
        return label, *(f"{seconds:.2f}" for seconds in figures)

    def play_clip(attempt):
        open_page(f"/tracks/{attempt + 2}")
        page.wait_for_function(IS_PLAYING)

    def open_grid():
        open_page("/footage")
        page.wait_for_load_state("networkidle")
        page.get_by_role("button", name="Pause").click()
        page.locator(".play-toggle").first.scroll_into_view_if_needed()  # a browser autoplays only what is visible
        page.wait_for_timeout(2000)  # until the next segment has been prefetched

    def play_thumbnail(attempt):
        page.evaluate("(index) => document.querySelectorAll('.play-toggle')[index].click()", attempt)
        page.wait_for_function("() => document.querySelector('.thumbnail video')?.currentTime > 0")

    rows = [time_action(path, lambda _, path=path: open_page(path)) for path in PAGE_PATHS]
    return [
        *rows,
        time_action("/visits, with its counts", open_visits),
        time_action("a photo search, with its upload", search_by_photo),
        time_action("a clip playing", play_clip),
        time_action("a thumbnail playing", play_thumbnail, prepare=open_grid),
    ]


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--tracks", type=int, default=100_000)
    parser.add_argument("--work", type=Path, default=get_cache_directory() / "speed", help="keeps the run")
    arguments = parser.parse_args()
    inputs, token = (
        Inputs(arguments.work.absolute(), DEMO_DIRECTORY / "demo.mp4", DEMO_DIRECTORY / "gallery"),
        os.urandom(16).hex(),
    )
    command = [
        sys.executable,
        "-m",
        "reidkit",
        "serve",
        inputs.make_run(arguments.tracks, 100, True, inputs.models),
        "--port=0",
    ]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, env=os.environ | {"REIDKIT_TOKEN": token}) as app:
        try:
            link = app.stdout.readline().split()[1]
            client = httpx.Client(base_url=link, headers={"Authorization": f"Bearer {token}"}, timeout=60)
            with client, sync_playwright() as playwright:
                chromium = shutil.which("chromium")
                page = playwright.chromium.launch(
                    executable_path=chromium, args=["--disable-background-networking"]
                ).new_page()
                page.goto(f"{link}?token={token}")
                while client.get("/api/status").json()["working"]:
                    time.sleep(0.1)
                rows = measure_app(page, client, psutil.Process(app.pid), inputs.photos[0].read_bytes())
                print_table(["", "First, s", "Median, s", "App's CPU, s", "Browser's CPU, s"], rows)
        finally:
            app.terminate()


if __name__ == "__main__":
    main()
