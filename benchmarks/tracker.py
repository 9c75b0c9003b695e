"""The CPU time of tracking without the networks, beside that of decoding.

    python benchmarks/tracker.py VIDEO... [--repeats N] [--profile]

The networks run once on each VIDEO. Their outputs are then replayed, so tracking can be timed and profiled cheaply.
Decoding is done beforehand, and the frames that tracking reads stay in memory. Times are the minimum of the repeats.
"""

import argparse
import cProfile
import os
import threading
import time
from collections import defaultdict
from copy import copy
from pathlib import Path
from unittest.mock import patch

from reidkit.cpu import SINGLE_THREAD_ENVIRONMENT

os.environ.update(SINGLE_THREAD_ENVIRONMENT)

from reidkit.cli.tables import print_table
from reidkit.media.frame import Frame
from reidkit.media.video import Video
from reidkit.runtime.models import open_model
from reidkit.tracking.pipeline import TrackingPipeline


class ReplayRunner:
    """Records a model's outputs until `rewind`, and then repeats them in order."""

    def __init__(self, kind):
        self._runner = open_model(None, kind, "cpu", threads=1)
        self.card, self.fingerprint, self.device = self._runner.card, self._runner.fingerprint, "cpu"
        self._outputs, self._iterators = defaultdict(list), None

    def rewind(self):
        self._iterators = {key: iter(outputs) for key, outputs in self._outputs.items()}

    def __call__(self, images):
        key = threading.current_thread() is threading.main_thread()  # the order of calls is fixed only within a thread
        if self._iterators is not None:
            return next(self._iterators[key])
        self._outputs[key].append(outputs := self._runner(images))
        return outputs


class Recording:
    def __init__(self, path):
        self._runners = [ReplayRunner(kind) for kind in ("detector", "embedder", "inspector")]
        self.frames = []
        self.track_count = self._count_tracks(self._record_frames(path))

    def replay(self):
        for runner in self._runners:
            runner.rewind()
        assert self._count_tracks(map(copy, self.frames)) == self.track_count

    def _record_frames(self, path):
        for frame in Video(path):
            unconverted = copy(frame)
            yield frame
            self.frames.append(
                unconverted if frame.is_converted else Frame(frame.index, frame.time, None, frame._converter)
            )

    def _count_tracks(self, frames):
        detector, embedder, inspector = self._runners
        with patch("reidkit.tracking.observations.get_inspector", lambda _: inspector):
            pipeline = TrackingPipeline(detector, embedder)
            return sum(len(pipeline.update(frame)) for frame in frames) + len(pipeline.close())


def measure_cpu_time(function, *arguments):
    start = time.process_time()
    function(*arguments)
    return time.process_time() - start


def count_frames(path):
    return sum(1 for _ in Video(path))


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("videos", nargs="+", type=Path, metavar="VIDEO")
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--profile", action="store_true", help="also print a profile of one replay")
    arguments, rows = parser.parse_args(), []
    for path in arguments.videos:
        recording = Recording(path)
        times = [
            (measure_cpu_time(count_frames, path), measure_cpu_time(recording.replay)) for _ in range(arguments.repeats)
        ]
        decoding_s, tracking_s = map(min, zip(*times, strict=True))
        rows.append([path.name, len(recording.frames), recording.track_count, f"{decoding_s:.2f}", f"{tracking_s:.2f}"])
        if arguments.profile:
            with cProfile.Profile() as profile:
                recording.replay()
            profile.print_stats("cumulative")
    print_table(["Video", "Frames", "Tracks", "Decoding, CPU s", "Tracking, CPU s"], rows)


if __name__ == "__main__":
    main()
