"""Time training, `eval` and `export` on a CPU, each beside the bare network.

    python benchmarks/training.py --market MARKET [--boxes YOLO_DIRECTORY]

The steps of a real run alternate with the baseline: the same network's forward and backward pass on one fixed batch.
Each figure is a median.
"""

import argparse
import tempfile
import time
from pathlib import Path
from unittest.mock import patch

import numpy as np
import torch
from speed import measure_python

import reidkit
from reidkit.cli.tables import print_table
from reidkit.networks.detector import make_grid_cells
from reidkit.networks.saved import load_network
from reidkit.runtime.models import open_model

STEP_COUNT, WARMUP_STEP_COUNT = 60, 10


def measure_seconds(function):
    start = time.perf_counter()
    function()
    return time.perf_counter() - start


def time_training(recipe, data, output_directory, **overrides):
    settings = {"validation": 0, "device": "cpu"} | overrides
    card = reidkit.train(recipe, data, output_directory, settings=settings | {"max_steps": 1})
    network = load_network(output_directory)[0].to(memory_format=torch.channels_last).train()
    canvas_size, batch_size = card.recipe.get("canvas"), card.recipe["batch"]
    images, cells = (
        255 * torch.rand(batch_size, canvas_size or card.height, canvas_size or card.width, 3),
        make_grid_cells(canvas_size or 0, canvas_size or 0),
    )
    baseline_intervals = []

    def time_baseline_pass(*_, **__):
        start = time.perf_counter()
        network.zero_grad()
        (network.predict(images, cells)[1] if canvas_size else network(images)).sum().backward()
        baseline_intervals.append((start, time.perf_counter()))

    with patch("reidkit.training.loop.Progress.advance", time_baseline_pass):
        reidkit.train(
            recipe, data, output_directory.with_suffix(".timed"), settings=settings | {"max_steps": STEP_COUNT}
        )
    starts, ends = np.array(baseline_intervals[-STEP_COUNT + WARMUP_STEP_COUNT :]).T
    total_s, baseline_s = np.median(starts[1:] - ends[:-1]), np.median(ends - starts)
    return [f"train {recipe}, {batch_size / total_s:.0f} images/s: one step", total_s, baseline_s]


def time_command(*arguments):
    return measure_python("-m", "reidkit", *arguments)[0]


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--market", type=Path, required=True)
    parser.add_argument("--boxes", type=Path)
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as directory:
        output_directory = Path(directory)
        rows = [
            time_training("ppr-small", args.market, output_directory / "ppr", pseudo={}),
            time_training("can-small", args.market, output_directory / "can", pretrain=None),
            *([time_training("site-detector", args.boxes, output_directory / "detector")] if args.boxes else []),
        ]
        embedder, crops = open_model(None, "embedder", "cpu"), np.full((1928, 128, 64, 3), 90, np.uint8)
        baseline_s = 10 * measure_seconds(lambda: embedder(crops))  # Market's test has 19,281 usable images
        rows.append(["eval on Market-1501", time_command("eval", "--data", args.market, "--device", "cpu"), baseline_s])
        rows.append(
            [
                "export a CAN run",
                time_command("export", output_directory / "can", "--out", output_directory / "can.onnx"),
                None,
            ]
        )
        for precision in ("fp16", "int8"):
            elapsed_s = time_command(
                "export",
                output_directory / "can.onnx",
                "--out",
                output_directory / "converted.onnx",
                "--precision",
                precision,
            )
            rows.append([f"convert that file to {precision}", elapsed_s, None])
    cells = [
        [name, f"{total_s:.3f}", *([f"{baseline_s:.3f}", f"{total_s / baseline_s:.2f}"] if baseline_s else ["", ""])]
        for name, total_s, baseline_s in rows
    ]
    print_table(["", "seconds", "bare network", "ratio"], cells)


if __name__ == "__main__":
    main()
