"""The inference server and its workers without a GPU, on a simulated device.

    python benchmarks/server.py VIDEO GALLERY [--files 4] [--repeats 3] [--case files|throughput|cameras]...

The device replays the CPU's recorded outputs after 2 ms a batch and 0.05 ms an image. VIDEO is 1080p H.264.

files       `match` on copies of VIDEO: one worker on one core, two on two, and the CPU time beside decoding alone.
throughput  The server's own CPU time for each detector image, when the device takes no time.
cameras     Host memory while eight cameras play VIDEO to four workers. Live frames vary, so the CPU runs the models.
"""

import argparse
import os
import shutil
import statistics
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import psutil
from simulated_device import RECORDING_VARIABLE
from workloads import limit_cores, measure_cameras, measure_decoding, measure_match

from reidkit.runtime.pipeline_models import Models

SERVER_VARIABLE = "REIDKIT_INFERENCE_SERVER"
CALLS_PER_CLIENT = 2000


def time_files(directory, arguments):
    (copies := directory / "copies").mkdir()
    for index in range(arguments.files):
        shutil.copy(arguments.video, copies / f"camera{index}.mp4")
    environment, ratios = {SERVER_VARIABLE: "simulated_device:open_replayers", "REIDKIT_NVDEC": "0"}, []
    for _ in range(arguments.repeats):
        with limit_cores(1):
            one_worker = measure_match(copies, arguments.gallery, "--workers", 1, environment=environment)
        with limit_cores(2):
            two_workers = measure_match(copies, arguments.gallery, "--workers", 2, environment=environment)
            decoding = measure_decoding(copies)
        for label, (wall_s, cpu_s, *_) in (
            ("one worker", one_worker),
            ("two workers", two_workers),
            ("decoding alone", decoding),
        ):
            print(f"{label:16}{wall_s:7.2f} s {cpu_s:7.2f} CPU s", flush=True)
        ratios.append((one_worker[0] / two_workers[0], two_workers[1] / decoding[1]))
    speedup, cpu_ratio = map(statistics.median, zip(*ratios, strict=True))
    print(f"simulated: two workers have {speedup:.2f}x the rate of one, and {cpu_ratio:.2f}x the CPU time of decoding")


def measure_throughput(directory, arguments):
    os.environ[SERVER_VARIABLE] = "simulated_device:open_constant_detector"
    with Models.open(None, None, "cpu", 1) as models:
        [server] = psutil.Process().children()
        card = models.detector.card
        image = np.random.default_rng(0).integers(0, 256, (1, card.height, card.width, 3), np.uint8)

        def call_detector(client):
            for _ in range(CALLS_PER_CLIENT):
                client.detector(image)

        for client_count in (1, 8):
            clients = [Models.connect(models.client.config, 1) for _ in range(client_count)]
            cpu_s = -sum(server.cpu_times()[:2])
            with ThreadPoolExecutor(client_count) as pool:
                list(pool.map(call_detector, clients))
            cpu_s += sum(server.cpu_times()[:2])
            print(f"simulated, {client_count} client(s): {client_count * CALLS_PER_CLIENT / cpu_s:,.0f} images a CPU s")


def measure_camera_memory(directory, arguments):
    environment = {SERVER_VARIABLE: "cpu"}
    total_mb, server_mb, *_ = measure_cameras(arguments.video, arguments.gallery, "cpu", 30, environment=environment)
    print(f"eight cameras on four workers: {total_mb:,.0f} MB, of which the server {server_mb:,.0f}")


def main():
    cases = {"files": time_files, "throughput": measure_throughput, "cameras": measure_camera_memory}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("video", type=Path)
    parser.add_argument("gallery", type=Path)
    parser.add_argument("--files", type=int, default=4)
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--case", action="append", choices=cases)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        directory = Path(name)
        os.environ[RECORDING_VARIABLE] = str(directory / "outputs.pickle")
        os.environ["REIDKIT_CACHE"] = str(directory / "cache")
        os.environ["PYTHONPATH"] = os.pathsep.join([str(Path(__file__).parent), os.environ.get("PYTHONPATH", "")])
        measure_match(
            arguments.video, arguments.gallery, environment={SERVER_VARIABLE: "simulated_device:open_recorders"}
        )
        for case in arguments.case or cases:
            cases[case](directory, arguments)


if __name__ == "__main__":
    main()
