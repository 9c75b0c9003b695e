"""Measurements on a machine with an NVIDIA GPU.

    python benchmarks/gpu.py networks [MODEL]... [--device cuda|tensorrt] [--precision fp16]
    python benchmarks/gpu.py files VIDEO GALLERY [--cores 4] [--files 16] [--device cuda|tensorrt]
    python benchmarks/gpu.py lookup VIDEOS GALLERY
    python benchmarks/gpu.py cameras VIDEO GALLERY [--seconds 30]

networks  Each model, by default the bundled ones, beside eager PyTorch in FP16. A time is the median of calls that go
          from uint8 images in host memory to outputs in host memory.
files     `match` on cuts of VIDEO beside the CPU and beside decoding alone, as whole processes.
lookup    `match` on VIDEOS as they are, on the GPU and on the CPU, with the names that each finds.
cameras   Host memory while eight cameras play VIDEO to four workers.

Each device runs its default embedder, so a GPU runs bundled-large and the CPU bundled-small.
VIDEO is 1080p H.264 with a keyframe every 50 frames. `pytest -m gpu` runs the tests that need a GPU.
"""

import argparse
import logging
import os
import tempfile
from pathlib import Path

from workloads import limit_cores, measure_cameras, measure_decoding, measure_match, write_cuts

import reidkit
from reidkit.cli.tables import print_table
from reidkit.files import ASSETS
from reidkit.runtime import nvidia
from reidkit.runtime.backends import GPU_DEVICES
from reidkit.runtime.bundled import EMBEDDER_PATHS
from reidkit.runtime.card import PRECISIONS
from reidkit.runtime.pipeline_models import Models

BATCH_SIZES = (1, 16)


def time_networks(arguments):
    for model in arguments.paths or [*EMBEDDER_PATHS.values(), ASSETS / "detector.onnx"]:
        precisions = arguments.precision or ["fp16"]
        timings = reidkit.bench(model, device=arguments.device, precisions=precisions, batches=BATCH_SIZES)
        eager_ms = {x.batch: x.latency_ms for x in timings if (x.backend, x.precision) == ("PyTorch", "fp16")}
        rows = [
            [
                timing.backend,
                timing.precision,
                timing.batch,
                f"{timing.latency_ms:.3f}",
                f"{eager_ms[timing.batch] / timing.latency_ms:.2f}x" if eager_ms else "-",
            ]
            for timing in timings
        ]
        print(model.name)
        print_table(["back end", "precision", "batch", "latency, ms", "against PyTorch FP16"], rows)


def time_files(arguments):
    video_path, gallery = arguments.paths
    with tempfile.TemporaryDirectory() as name, limit_cores(arguments.cores):
        frame_count = write_cuts(video_path, cuts := Path(name, "cuts"), arguments.files)
        print(f"{arguments.files} files, {frame_count:,} frames, {len(os.sched_getaffinity(0))} cores")

        def print_result(label, wall_s, cpu_s, *_):
            print(f"{label:32}{wall_s:7.2f} s {cpu_s:7.1f} CPU s {frame_count / wall_s:7,.0f} frames/s", flush=True)

        on_gpu = cuts, gallery, "--device", arguments.device
        print_result(f"match on {arguments.device}", *measure_match(*on_gpu))
        print_result("the same without NVDEC", *measure_match(*on_gpu, environment={"REIDKIT_NVDEC": "0"}))
        print_result("decoding alone on NVDEC", *measure_decoding(cuts, "nvdec"))
        print_result("decoding alone on the CPU", *measure_decoding(cuts))
        print_result("match on cpu", *measure_match(cuts, gallery, "--device", "cpu"))


def compare_lookup(arguments):
    for device in (arguments.device, "cpu"):
        wall_s, cpu_s, _, names = measure_match(*arguments.paths, "--device", device)
        print(f"{device:9}{wall_s:6.2f} s {cpu_s:6.1f} CPU s  {', '.join(sorted(names))}", flush=True)


def measure_camera_memory(arguments):
    total_mb, server_mb, event_count, has_drops = measure_cameras(*arguments.paths, arguments.device, arguments.seconds)
    print(
        f"{total_mb:,.0f} MB, of which the server {server_mb:,.0f}; {event_count} events; dropped frames: {has_drops}"
    )


def main():
    cases = {"networks": time_networks, "files": time_files, "lookup": compare_lookup, "cameras": measure_camera_memory}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("case", choices=cases)
    parser.add_argument("paths", nargs="*", type=Path)
    parser.add_argument("--device", choices=GPU_DEVICES, default="cuda")
    parser.add_argument("--precision", action="append", choices=PRECISIONS)
    parser.add_argument("--cores", type=int)
    parser.add_argument("--files", type=int, default=16)
    parser.add_argument("--seconds", type=float, default=30)
    arguments = parser.parse_args()
    logging.basicConfig(format="%(message)s")
    print(nvidia.require_gpu().name, flush=True)
    if arguments.case != "networks":
        Models.open_for_device(None, arguments.device, 1).close()  # Fills the cache, so that no conversion is timed.
    cases[arguments.case](arguments)


if __name__ == "__main__":
    main()
