"""Measure `reidkit.Site`: how it links another tracker's tracks, and the memory that further cameras take.

    python benchmarks/site_api.py link TASK [--piece-seconds 10] [--out RUN]
    python benchmarks/site_api.py memory TASK [--cameras 8] [--seconds 20] [--height 1080]

`scoring.py` says what a TASK is. Its true boxes are the caller's tracks: each person's are cut into pieces, and each
piece gets an id of its own. `memory` plays the end of the task's first video on each camera, in a new process for each
number of cameras and kind of input, and reports peak resident memory.
"""

import argparse
import multiprocessing
import resource
import sys
import time
from collections import defaultdict
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
import scoring

import reidkit
from reidkit.cli.tables import print_table
from reidkit.media.video import Video

FRAME_STRIDE = 3
"""`memory` plays every third frame, which is still more than the trackers sample."""
INPUT_KINDS = {"tracks": ("boxes", "track_ids"), "boxes": ("boxes",), "frames": ()}


def iterate_pieces(task, video, piece_s):
    """Each frame with its true boxes, and for each box its piece: the person, and when the piece started."""
    rows_by_frame, piece_starts = defaultdict(list), {}
    for row in scoring.read_csv(task / "truth.csv"):
        if row.get("video", video) == video:
            rows_by_frame[int(row["frame"]) - 1].append(row)
    for frame in Video(task / "videos" / video):
        rows = rows_by_frame[frame.index]
        for row in rows:
            if frame.time - piece_starts.setdefault(row["person"], frame.time) >= piece_s:
                piece_starts[row["person"]] = frame.time
        boxes = np.array([[row[key] for key in "xywh"] for row in rows], float).reshape(-1, 4)
        boxes[:, 2:] += boxes[:, :2]
        yield frame, boxes, [(row["person"], piece_starts[row["person"]]) for row in rows]


def measure_links(task, piece_s, out):
    track_ids, frame_count, start_s = {}, 0, time.process_time()
    with reidkit.Site(out=out, channels="rgb") as site:
        for video in scoring.list_videos(task):
            camera = site.add_camera(video)
            for frame, boxes, segments in iterate_pieces(task, video, piece_s):
                ids = [track_ids.setdefault((video, *segment), len(track_ids)) for segment in segments]
                camera.update(frame.to_rgb(), frame.time, boxes=boxes, track_ids=ids)
                frame_count += 1
    identities = site.get_identities()
    predicted = [identities.get((key[0], track_id), key) for key, track_id in track_ids.items()]
    expected = [person for _, person, _ in track_ids]
    correct = scoring.count_pairs(predicted, expected)
    metrics = [scoring.format_ratio(correct, scoring.count_pairs(labels)) for labels in (predicted, expected)]
    milliseconds = f"{1000 * (time.process_time() - start_s) / frame_count:.1f}"
    print_table(
        ["Task", "Tracks", "Precision", "Recall", "Identities", "People", "CPU ms a frame"],
        [[task.name, len(track_ids), *metrics, len(set(predicted)), len(set(expected)), milliseconds]],
    )


def measure_peak_mb(task, camera_count, argument_names, duration_s, height):
    video = scoring.list_videos(task)[0]
    start_s = max(frame.time for frame in Video(task / "videos" / video)) - duration_s
    with reidkit.Site(channels="bgr") as site:
        cameras = [site.add_camera(f"camera {index}") for index in range(camera_count)]
        for frame, boxes, segments in iterate_pieces(task, video, 10):
            if frame.time >= start_s and frame.index % FRAME_STRIDE == 0:
                scale = (height or frame.height) / frame.height
                image = frame.to_rgb((round(frame.width * scale), round(frame.height * scale)))[..., ::-1]
                arguments = {"boxes": boxes * scale, "track_ids": list(map(str, segments))}
                for camera in cameras:
                    camera.update(image.copy(), frame.time, **{name: arguments[name] for name in argument_names})
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e6


def measure_memory(task, camera_count, duration_s, height, input_kinds):
    rows = []
    for label in input_kinds:
        peaks, argument_names = [], INPUT_KINDS[label]
        for count in 1, camera_count:
            with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
                peaks.append(pool.submit(measure_peak_mb, task, count, argument_names, duration_s, height).result())
        rows.append([label, *(f"{value:.0f}" for value in (*peaks, peaks[1] - peaks[0]))])
    print_table(["Input", "MB, 1 camera", f"MB, {camera_count} cameras", "Difference"], rows)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("measurement", choices=["link", "memory"])
    parser.add_argument("task", type=Path, metavar="TASK")
    parser.add_argument("--piece-seconds", type=float, default=10)
    parser.add_argument("--out", type=Path, metavar="RUN", help="also write a run, whose identities are then scored")
    parser.add_argument("--cameras", type=int, default=8)
    parser.add_argument("--seconds", type=float, default=20)
    parser.add_argument("--height", type=int, help="scale the frames to this height")
    parser.add_argument("--inputs", nargs="+", choices=INPUT_KINDS, default=list(INPUT_KINDS))
    arguments = parser.parse_args()
    if arguments.measurement == "link":
        measure_links(arguments.task, arguments.piece_seconds, arguments.out)
    else:
        measure_memory(arguments.task, arguments.cameras, arguments.seconds, arguments.height, arguments.inputs)


if __name__ == "__main__":
    main()
