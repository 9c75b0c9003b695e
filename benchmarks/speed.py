"""Time the commands and the Python API on small and large inputs, each beside its floor.

    python benchmarks/speed.py [CASE ...] [--clip VIDEO --gallery DIR] [--quiet VIDEO]... [--work DIR]

"Command" is the whole process. "API" is the same call in a process that has already imported reidkit's modules, and is
left out for the long cases. "Floor" is a process that only decodes the same video on every core, or that only starts
Python or the browser. Memory is the peak of all processes together.
"""

import argparse
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
from speed_inputs import Inputs
from timing import measure_command, use_compiled_code

from reidkit.api.demo import DEMO_DIRECTORY
from reidkit.files import get_cache_directory
from reidkit.runs.linking import compute_link_fingerprint
from reidkit.store.store import Store

ROW = "{:<40}{:>11}{:>8}{:>8}{:>9}{:>8}{:>11}  {}"
API_BELOW_S = 6
DECODE = """import av, sys
for path in sys.argv[1:]:
    with av.open(path) as file:
        file.streams.video[0].thread_type = "AUTO"
        for _ in file.decode(video=0): pass"""
CALL = """import reidkit, sys, time
call = getattr(reidkit, sys.argv[1])
start = time.perf_counter()
call(*sys.argv[2:])
print(time.perf_counter() - start)"""
REPORT = """import pathlib, sys
from reidkit.reports.outputs import write_outputs
from reidkit.store.store import Store
write_outputs(Store(pathlib.Path(sys.argv[1])))"""
LINK = """import pathlib, sys
from reidkit.runs.refresh import refresh_store
from reidkit.store.store import Store
refresh_store(Store(pathlib.Path(sys.argv[1])))"""
FRAMES = """import cv2, reidkit, sys, time
capture, frames, names = cv2.VideoCapture(sys.argv[1]), [], set()
while (frame := capture.read()[1]) is not None:
    frames.append((frame, capture.get(cv2.CAP_PROP_POS_MSEC) / 1000))
with reidkit.Pipeline(sys.argv[2], channels="bgr") as pipeline:
    start = time.perf_counter()
    for frame, seconds in frames:
        names.update(seen.person for seen in pipeline.update(frame, seconds) if seen.person)
    print(f"{len(frames) / (time.perf_counter() - start):.0f} frames/s, naming {', '.join(sorted(names))}")"""


def measure_python(*arguments):
    return measure_command(sys.executable, *arguments)


def print_row(label, timing, api=None, baseline_s=None, note=""):
    seconds, cpu, memory = timing
    numbers = [
        f"{value:.2f}" if value else ""
        for value in (seconds, cpu, api, baseline_s, baseline_s and seconds / baseline_s)
    ]
    print(ROW.format(label, *numbers, f"{memory:.0f}", note), flush=True)


class Cases:
    def __init__(self, inputs, scratch, archives):
        self.inputs, self.scratch, self.archives = inputs, scratch, archives
        self.out = scratch / "out"

    def _time_command(self, label, job, source, gallery=None, *, cold=False, options=(), note=None):
        def reset_state():
            shutil.rmtree(self.out, ignore_errors=True)
            if cold:
                shutil.rmtree(self.scratch / "cache" / "galleries", ignore_errors=True)

        reset_state()
        gallery_options = ["--gallery", gallery] if gallery else []
        timing = measure_python("-m", "reidkit", job, source, *gallery_options, "--out", self.out, *options)
        text = note() if note else ""
        if gallery and not note:
            with Store(self.out) as store:
                named = [sighting.person for sighting in store.sightings.list_named() if sighting.status == "named"]
            text = f"{len(named):,} sightings of {len(set(named))} people"
        api = baseline_s = None
        if timing[0] < API_BELOW_S and not options:
            reset_state()
            api = float(
                subprocess.check_output([sys.executable, "-c", CALL, job, source, *gallery_options[1:], self.out])
            )
        if job != "search":
            baseline_s = measure_python("-c", DECODE, *(source.iterdir() if source.is_dir() else [source]))[0]
        print_row(label, timing, api, baseline_s, text)
        return timing

    def _time_match(self, label, source, **keywords):
        return self._time_command(label, "match", source, self.inputs.gallery, **keywords)

    def time_help(self):
        baseline_s = min(measure_python("-c", "")[0] for _ in range(5))
        print_row("--help", min(measure_python("-m", "reidkit", "--help") for _ in range(5)), baseline_s=baseline_s)

    def time_clip(self):
        self._time_match("match, 10 s, gallery not cached", self.inputs.make_video("plain", 10), cold=True)

    def time_minutes(self, long=10):
        short = self._time_match(f"match, {long // 10} min", self.inputs.make_video("plain", 6 * long))
        ten = self._time_match(f"match, {long} min", self.inputs.make_video("plain", 60 * long))
        print(
            f"  ten times the video: {ten[0] / short[0]:.1f} times the time, {ten[2] / short[2]:.2f} times the memory"
        )

    def time_hour(self):
        self.time_minutes(60)

    def time_files(self):
        self._time_match("match, 500 files of 2 s", self.inputs.make_short_files(500))

    def time_hd(self):
        self._time_match("match, 1080p at 25 frames/s, 60 s", self.inputs.make_video("1080p", 60))

    def time_uhd(self):
        self._time_match("match, 4K at 25 frames/s, 20 s", self.inputs.make_video("4k", 20))

    def time_h265(self):
        self._time_match("match, H.265 1080p, 60 s", self.inputs.make_video("h265", 60))

    def time_crowd(self):
        self._time_match("match, three times the people, 24 s", self.inputs.make_video("crowd", 24))

    def time_empty(self):
        def describe_longest_track():
            rows = np.loadtxt(next(self.out.glob("tracks/*")), delimiter=",")
            longest = np.bincount(rows[rows[:, 0] <= 7500, 1].astype(int), minlength=1).max()
            return f"longest track: {longest / 7500:.0%} of the still part"

        self._time_match(
            "match, mostly empty 1080p, 304 s",
            self.inputs.make_empty_video(),
            options=["--save-tracks"],
            note=describe_longest_track,
        )

    def time_quiet(self):
        for video in self.archives:
            whole = self._time_match(f"match, {video.name}", video)[0]
            skimmed = self._time_match("  with --skim", video, options=["--skim"])[0]
            print(f"  skimming is {whole / skimmed:.1f} times as fast")

    def time_index(self):
        video = self.inputs.make_video("plain", 360)
        matched, indexed = (
            self._time_match("match, 6 min", video)[0],
            self._time_command("index, 6 min", "index", video)[0],
        )
        print(f"  index takes {indexed / matched:.2f} times as long as match")

    def time_rerun(self):
        video, gallery = self.inputs.make_video("plain", 3600), self.scratch / "growing"
        shutil.copytree(self.inputs.gallery, gallery, copy_function=shutil.copyfile)
        new_person = min(gallery.iterdir())
        moved_person = new_person.rename(self.scratch / "aside")
        self._time_command("match --keep-unknown, an hour", "match", video, gallery, options=["--keep-unknown"])
        moved_person.rename(new_person)
        rerun_timing = measure_python(
            "-m", "reidkit", "match", video, "--gallery", gallery, "--out", self.out, "--keep-unknown"
        )
        print_row("  again, with one more person", rerun_timing)

    def time_frames(self):
        output = subprocess.check_output(
            [sys.executable, "-c", FRAMES, self.inputs.clip, self.inputs.gallery], text=True
        )
        print(f"Pipeline on decoded frames: {output}", end="")
        self._time_match("match, the same clip", self.inputs.clip)

    def time_link(self):
        for tracks in 10_000, 100_000:
            print_row(
                f"linking {tracks:,} tracks", measure_python("-c", LINK, self._copy_run(tracks, tracks // 1000, False))
            )

    def time_like(self):
        run, photo = self.inputs.make_run(1_000_000, 1000, False, self.inputs.models), self.inputs.photos[0]
        with Store(run) as store, store.transaction():
            store.state.put("link_fingerprint", compute_link_fingerprint(store))  # a search needs no identities
        for label in "first", "repeated":
            print_row(
                f"search --like, a million tracks, {label}",
                measure_python("-m", "reidkit", "search", run, "--like", photo),
            )

    def _copy_run(self, *shape):
        shutil.rmtree(self.out, ignore_errors=True)
        return shutil.copytree(self.inputs.make_run(*shape, self.inputs.models), self.out)

    def time_gallery(self):
        for count in (1, 10_000):
            for cold in (True, False):
                label = f"match, 10 s, {count:,} photo(s), {'cold' if cold else 'cached'}"
                self._time_command(
                    label, "match", self.inputs.make_video("plain", 10), self.inputs.make_gallery(count), cold=cold
                )

    def time_search(self):
        for tracks, videos in (10_000, 10), (100_000, 100), (100_000, 1):
            run = self.inputs.make_run(tracks, videos, False, self.inputs.models)
            self._time_command(
                f"search, {tracks:,} tracks in {videos} video(s)", "search", run, self.inputs.gallery, cold=True
            )

    def time_report(self):
        timing = measure_python("-c", REPORT, self._copy_run(10_000, 100, True))
        print_row("report, 10,000 tracks", timing, note=f"{(self.out / 'report.html').stat().st_size / 1e6:.1f} MB")
        if not (browser := shutil.which("chromium") or shutil.which("google-chrome")):
            print("  the report in a browser: not measured, since there is no chromium")
            return
        offline = [
            "--disable-background-networking",
            "--disable-component-update",
            "--host-resolver-rules=MAP * ~NOTFOUND",
        ]
        screenshot_command = [
            browser,
            "--headless",
            "--no-sandbox",
            *offline,
            f"--screenshot={self.scratch / 'page.png'}",
        ]
        baseline_s = min(measure_command(*screenshot_command, "about:blank")[0] for _ in range(2))
        print_row(
            "  opened and drawn by Chromium",
            measure_command(*screenshot_command, (self.out / "report.html").as_uri()),
            baseline_s=baseline_s,
        )

    def time_harvest(self):
        self._time_command("harvest, 1 min", "harvest", self.inputs.make_video("plain", 60))


def main():
    names = [name.removeprefix("time_") for name in vars(Cases) if name.startswith("time_")]
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("cases", nargs="*", metavar="CASE", help=f"{', '.join(names)}; by default all but minutes")
    parser.add_argument(
        "--clip", type=Path, default=DEMO_DIRECTORY / "demo.mp4", help="the video that all inputs are made from"
    )
    parser.add_argument("--gallery", type=Path, default=DEMO_DIRECTORY / "gallery", help="some of the people in it")
    parser.add_argument(
        "--work", type=Path, default=get_cache_directory() / "speed", help="keeps the inputs (about 3 GB)"
    )
    parser.add_argument("--quiet", type=Path, action="append", default=[], help="a mostly empty video, for that case")
    arguments = parser.parse_args()
    if unknown := set(arguments.cases) - set(names):
        parser.error(f"no such case: {', '.join(unknown)}")
    inputs = Inputs(arguments.work.absolute(), arguments.clip, arguments.gallery)
    with tempfile.TemporaryDirectory() as scratch:
        use_compiled_code(
            arguments.work.absolute() / "compiled", [sys.executable, "-m", "reidkit", "demo", "--out", scratch]
        )
    print(ROW.format("", "Command s", "CPU s", "API s", "Floor s", "Ratio", "Memory MB", ""))
    with tempfile.TemporaryDirectory(dir=inputs.directory) as scratch:
        os.environ["REIDKIT_CACHE"] = str(Path(scratch, "cache"))
        for name in arguments.cases or [name for name in names if name != "minutes"]:
            getattr(Cases(inputs, Path(scratch), arguments.quiet), f"time_{name}")()


if __name__ == "__main__":
    main()
