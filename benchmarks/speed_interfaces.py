"""Time the features of a stored run through the command line, the Python API and the app's API.

    python benchmarks/speed_interfaces.py [--tracks 1000 100000] [--work DIR]

"Command" is the whole process. "API" is the call alone, in a process that has made the calls above it. "App" is the
first such request to a running server. Each interface has its own copy of the run. Each cell is seconds (CPU seconds).
"""

import argparse
import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import httpx
import psutil
from speed_inputs import Inputs
from timing import measure_command, use_compiled_code

import reidkit
from reidkit.api.demo import DEMO_DIRECTORY
from reidkit.cli.tables import print_table
from reidkit.files import get_cache_directory

TRACK, TRACK_ID, PERSON, IDENTITY, DESCRIPTION = "00000.mp4#4", 5, "brown-jacket", 50, "red jacket"
POLL_INTERVAL_S = 0.05


class Feature(NamedTuple):
    arguments: list
    """The subcommand, and what follows the run's directory."""
    call: Callable[[Path], object]
    request: Callable[[httpx.Client], object]


def request_pack(client):
    job = client.post("/api/packs", json={"identity": IDENTITY}).json()
    while not client.get(f"/api/packs/{job['pack']}").json()["done"]:
        time.sleep(POLL_INTERVAL_S)


def list_features(photo, pack_path):
    decision_ids = []

    def request_review(client):
        response = client.put(f"/api/tracks/{TRACK_ID}/review", json={"person": PERSON, "verdict": "confirmed"})
        decision_ids.append(response.json()["revision"])

    return {
        "search by a track": Feature(
            ["search", "--like", TRACK],
            lambda run: reidkit.search(run, like=TRACK),
            lambda client: client.get("/api/search", params={"track": TRACK_ID}),
        ),
        "search by a photo": Feature(
            ["search", "--like", photo],
            lambda run: reidkit.search(run, like=photo),
            lambda client: client.get(
                "/api/search",
                params={"upload": client.post("/api/uploads", content=photo.read_bytes()).json()["upload"]},
            ),
        ),
        "search by description": Feature(
            ["search", "--describe", DESCRIPTION],
            lambda run: reidkit.search(run, describe=DESCRIPTION),
            lambda client: client.get("/api/describe", params={"text": DESCRIPTION}),
        ),
        "visits": Feature(["visits"], reidkit.count_visits, lambda client: client.get("/api/visits")),
        "pack": Feature(
            ["pack", "--identity", IDENTITY, "--out", pack_path],
            lambda run: reidkit.pack(run, pack_path.with_stem("api"), identity=IDENTITY),
            request_pack,
        ),
        "review": Feature(
            ["review", TRACK, "--is", PERSON],
            lambda run: reidkit.review(run, TRACK, is_=PERSON),
            request_review,
        ),
        "undo": Feature(["undo"], reidkit.undo, lambda client: client.post(f"/api/decisions/{decision_ids[0]}/undo")),
        "erase": Feature(
            ["erase", "--identity", IDENTITY],
            lambda run: reidkit.erase(run, identity=IDENTITY),
            lambda client: client.delete(f"/api/identities/{IDENTITY}"),
        ),
    }


def measure_call(function, argument, process):
    start_time, start_cpu_s = time.perf_counter(), sum(process.cpu_times()[:2])
    function(argument)
    return time.perf_counter() - start_time, sum(process.cpu_times()[:2]) - start_cpu_s


def wait_until_idle(client):
    while client.get("/api/status").json()["working"]:
        time.sleep(POLL_INTERVAL_S)


@contextmanager
def serve_run(run):
    command, token = [sys.executable, "-m", "reidkit", "serve", run, "--port=0"], os.urandom(16).hex()
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, env=os.environ | {"REIDKIT_TOKEN": token}) as app:
        try:
            with httpx.Client(
                base_url=app.stdout.readline().split()[1],
                headers={"Authorization": f"Bearer {token}"},
                timeout=300,
                event_hooks={"response": [httpx.Response.raise_for_status]},
            ) as client:
                yield client, psutil.Process(app.pid)
        finally:
            app.terminate()


def measure_features(run, photo, directory):
    command_run, api_run, app_run = (shutil.copytree(run, directory / name) for name in ("command", "api", "app"))
    with serve_run(app_run) as (client, app_process):
        for label, ((name, *arguments), call, request) in list_features(photo, directory / "pack.zip").items():
            wait_until_idle(client)
            timings = [
                measure_command(sys.executable, "-m", "reidkit", name, command_run, *arguments)[:2],
                measure_call(call, api_run, psutil.Process()),
                measure_call(request, client, app_process),
            ]
            yield label, *(f"{seconds:.2f} ({cpu_s:.2f})" for seconds, cpu_s in timings)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--tracks", type=int, nargs="+", default=[1000, 100_000])
    parser.add_argument("--work", type=Path, default=get_cache_directory() / "speed", help="keeps the runs")
    arguments = parser.parse_args()
    inputs = Inputs(arguments.work.absolute(), DEMO_DIRECTORY / "demo.mp4", DEMO_DIRECTORY / "gallery")
    use_compiled_code(arguments.work.absolute() / "compiled", [sys.executable, "-m", "reidkit", "--help"])
    for track_count in arguments.tracks:
        run = inputs.make_run(track_count, 100, True, inputs.models)
        with tempfile.TemporaryDirectory(dir=inputs.directory) as directory:
            rows = list(measure_features(run, inputs.photos[0], Path(directory)))
        print_table([f"{track_count:,} tracks", "Command", "API", "App"], rows)


if __name__ == "__main__":
    main()
