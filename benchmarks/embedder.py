"""Score the small bundled embedder, and compare its throughput with other embedders.

    python benchmarks/embedder.py --beside bundled-large [--data MARKET --data VIPER]

The timings alternate between the models, on batches of 8 crops and on every core, and the median is reported.
"""

import argparse
import statistics
import time
from pathlib import Path

import numpy as np

import reidkit
from reidkit.cli.tables import print_table
from reidkit.runtime.models import open_model

BATCH_SIZE, ROUND_COUNT = 8, 200


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--beside", type=Path, action="append", default=[], metavar="MODEL")
    parser.add_argument("--data", type=Path, action="append", default=[])
    args = parser.parse_args()
    models, generator = [None, *args.beside], np.random.default_rng(0)
    runners = [open_model(model, "embedder", "cpu") for model in models]
    durations_by_runner = [[] for _ in runners]
    for _ in range(ROUND_COUNT):
        for runner, durations in zip(runners, durations_by_runner, strict=True):
            crops = generator.integers(256, size=(BATCH_SIZE, runner.card.height, runner.card.width, 3), dtype=np.uint8)
            start = time.perf_counter()
            runner(crops)
            durations.append(time.perf_counter() - start)
    rows = []
    for model, runner, durations in zip(models, runners, durations_by_runner, strict=True):
        scores = [reidkit.evaluate(model, data=data, device="cpu") for data in args.data]
        metrics = [f"{score['rank1']:.1f} / {score['mAP']:.1f}" for score in scores]
        rows.append([runner.card.name, f"{BATCH_SIZE / statistics.median(durations):,.0f}", *metrics])
    print_table(["embedder", "crops/s", *(f"{data.name}, rank-1 / mAP" for data in args.data)], rows)


if __name__ == "__main__":
    main()
