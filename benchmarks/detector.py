"""Accuracy and speed of the bundled detector beside others, and how recall depends on a person's height.

    python benchmarks/detector.py TASK... [--beside DETECTOR.onnx]...

A TASK holds videos/ (one file) and truth.csv. AP50 is taken on every third frame. Time is the network's alone, on one
core. For recall by height, each tenth frame is scaled about each person who overlaps no other, until they
have that fraction of a 16:9 frame's height; a person counts as detected by a box that could start a track.
"""

import argparse
import time
from collections import defaultdict
from pathlib import Path

import cv2
import numpy as np
from lookup_forms import read_truth

from reidkit.cli.tables import print_table
from reidkit.evaluation.detection import compute_average_precision, score_detector
from reidkit.media.frame import Frame
from reidkit.media.video import Video
from reidkit.runtime.models import open_model
from reidkit.tracking.boxes import compute_centers, compute_coverage, compute_sizes
from reidkit.tracking.detector import TiledDetector
from reidkit.tracking.parameters import CONFIDENT_SCORE

HEIGHT_FRACTIONS = {"1/12": 1 / 12, "1/10": 1 / 10, "1/6": 1 / 6, "1/3": 1 / 3, "2/3": 2 / 3, "all": 1}
WIDTH, HEIGHT = 1280, 720
MAX_PEOPLE = 60


def read_scenes(task, frame_step):
    truth = defaultdict(list)
    for frame, _, x, y, width, height in read_truth(task):
        truth[frame - 1].append((x, y, x + width, y + height))
    with Video(next((task / "videos").iterdir())) as video:
        return [
            (frame.to_rgb(), np.array(truth[frame.index]).reshape(-1, 4))
            for frame in video
            if frame.index % frame_step == 0
        ]


def measure_latency_ms(runner):
    image, times = np.zeros((1, runner.card.height, runner.card.width, 3), np.uint8), []
    for _ in range(40):
        start = time.perf_counter()
        runner(image)
        times.append(time.perf_counter() - start)
    return 1000 * np.median(times)


def find_isolated_people(task):
    people = [
        (image, box)
        for image, boxes in read_scenes(task, 10)
        for box, coverages in zip(boxes, compute_coverage(boxes, boxes), strict=True)
        if coverages.sum() < 1.05 and (box[:2] > 0).all() and (box[2:] < image.shape[1::-1]).all()
    ]
    return people[:: max(len(people) // MAX_PEOPLE, 1)][:MAX_PEOPLE]


def measure_recall(runner, people, fraction):
    detector, detected_count, random = TiledDetector(runner, WIDTH, HEIGHT), 0, np.random.default_rng(0)
    for image, box in people:
        scale = fraction * HEIGHT / compute_sizes(box)[1]
        position = (WIDTH, HEIGHT) * (0.5 + random.uniform(-0.4, 0.4, 2) * (1 - fraction))
        shift = position - compute_centers(box) * scale
        scaled = cv2.warpAffine(image, np.column_stack([np.eye(2) * scale, shift]), (WIDTH, HEIGHT))
        boxes = detector(Frame.from_array(scaled))
        detected_count += (
            compute_average_precision(
                [boxes.select(boxes.scores >= CONFIDENT_SCORE)], [box * scale + np.tile(shift, 2)]
            )
            > 0
        )
    return 100 * detected_count / len(people)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("tasks", nargs="+", type=Path, metavar="TASK")
    parser.add_argument("--beside", type=Path, action="append", default=[], help="as written by reidkit import")
    arguments = parser.parse_args()
    people, rows = [person for task in arguments.tasks for person in find_isolated_people(task)], []
    for path in [None, *arguments.beside]:
        runner = open_model(path, "detector", "cpu", threads=1)
        precision = [f"{score_detector(runner, read_scenes(task, 3)):.1f}" for task in arguments.tasks]
        recalls = [f"{measure_recall(runner, people, fraction):.0f}" for fraction in HEIGHT_FRACTIONS.values()]
        rows.append([runner.card.name, *precision, f"{measure_latency_ms(runner):.1f}", *recalls])
    headings = [
        *(f"AP50 {task.name}" for task in arguments.tasks),
        "ms",
        *(f"Recall {fraction}" for fraction in HEIGHT_FRACTIONS),
    ]
    print_table(["Detector", *headings], rows)


if __name__ == "__main__":
    main()
