"""Measure the CPU time of an `index` that has nothing to read, for several numbers of cameras.

    python benchmarks/rerun.py DIRECTORY [CAMERA_COUNT...]

Each camera has one short video with a random background. DIRECTORY keeps the videos and runs for the next call.
"""

import sys
import time
from pathlib import Path

import numpy as np

import reidkit
from reidkit.reports.annotate import write_video


def measure_rerun(directory: Path, camera_count: int) -> float:
    footage, run_directory = directory / f"footage-{camera_count}", directory / f"run-{camera_count}"
    footage.mkdir(parents=True, exist_ok=True)
    for seed in range(camera_count):
        if not (path := footage / f"{seed:04}.mp4").exists():
            image = np.random.default_rng(seed).integers(0, 256, (24, 32, 3), np.uint8).repeat(4, 0).repeat(4, 1)
            write_video(path, [(0, image)], 10)
    sources = reidkit.index(footage, run_directory, workers=1).sources
    assert len({source.camera for source in sources.values()}) == camera_count
    start_time = time.process_time()
    reidkit.index(footage, run_directory, workers=1)
    return time.process_time() - start_time


if __name__ == "__main__":
    for count in map(int, sys.argv[2:] or [32, 128, 306]):
        print(f"{count} cameras: {measure_rerun(Path(sys.argv[1]), count):.2f} s", flush=True)
