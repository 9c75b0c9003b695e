"""Score and time `reidkit match` on lookup tasks, beside a peer, and on harder forms of the same tasks.

    python benchmarks/lookup.py TASK... [--peer PYTHON SCRIPT [--long]] [--harder] [--crowd DATA...]

`scoring.py` says what a TASK is. One with a person to each video has clips.csv (video, person) in place of truth.csv,
and its clips are counted, matched together and each alone.

--peer, --long, --harder and --crowd are for tasks of one video, and need the ffmpeg program. The peer is called as
`PYTHON SCRIPT VIDEO --gallery DIR --out RUN`. Times are the median of whole processes, each with an empty cache.

The peer also runs with our embedder (see lookup_peer.py). Its own threshold does not suit that embedder, so it gets the
one with the best F1 on each task, which favours it. SCRIPT must take --threshold, and write each sighting's score.
"""

import argparse
import os
import shutil
import statistics
import sys
import tempfile
from collections import Counter, defaultdict
from pathlib import Path

import lookup_forms
import scoring
from timing import measure_command, use_compiled_code

import reidkit
from reidkit.cli.tables import print_table
from reidkit.runtime.models import resolve_model_path

METRICS = ["Precision", "Recall", "F1"]
REPEAT_COUNT = 3
THRESHOLDS = [percent / 100 for percent in range(30, 95, 5)]


class LookupBenchmark:
    def __init__(self, arguments, temporary_directory):
        self.arguments, self.temporary_directory, self.out = arguments, temporary_directory, temporary_directory / "out"
        os.environ["REIDKIT_CACHE"] = str(temporary_directory / "cache")
        self.models = {name: path for name in ("model", "detector", "inspector") if (path := getattr(arguments, name))}

    def iterate_galleries(self, task):
        """The output directory is emptied before each gallery."""
        for gallery in sorted(task.glob("gallery-*")):
            shutil.rmtree(self.out, ignore_errors=True)
            yield gallery

    def count_names(self, task):
        counts = Counter()
        for gallery in self.iterate_galleries(task):
            run = reidkit.match(task / "videos", gallery, self.out, save_tracks=True, **self.models)
            true_people = scoring.find_true_people(scoring.iterate_frames(task, self.out))
            counts += scoring.count_names(task, gallery, self.out)
            counts.update(
                unsure=len(run.unsure),
                unsure_correct=sum(true_people.get((row.video, row.track)) == row.person for row in run.unsure),
            )
        return counts

    def print_accuracy(self, tasks):
        counts_by_task = {label: self.count_names(task) for label, task in tasks}
        counts_by_task["pooled"] = sum(counts_by_task.values(), Counter())
        rows = [
            [label, *scoring.format_name_metrics(counts), f"{counts['unsure_correct']} of {counts['unsure']}"]
            for label, counts in counts_by_task.items()
        ]
        print_table(["Task", *METRICS, "Unsure tracks that are correct"], rows)

    def print_clip_counts(self, task):
        people = {row["video"]: row["person"] for row in scoring.read_csv(task / "clips.csv")}
        for label, groups in ("together", [list(people)]), ("each alone", [[video] for video in people]):
            named, total = Counter(), Counter()
            for videos in groups:
                for gallery in self.iterate_galleries(task):
                    run = reidkit.match([task / "videos" / video for video in videos], gallery, self.out, **self.models)
                    named.update(
                        people[video] == person for video, person in {(row.video, row.person) for row in run.sightings}
                    )
                    total.update(people[video] in run.people for video in videos)
            print(f"{task.name}, {label}: {named[True]} of {total[True]} clips of the enrolled are named, ", end="")
            print(f"and {named[False]} of {total[False]} of strangers")

    def run_reidkit(self, video, gallery):
        shutil.rmtree(self.temporary_directory / "cache", ignore_errors=True)
        options = [f"--{name}={path}" for name, path in self.models.items()] + ["--save-tracks", "--device=cpu"]
        return measure_command(
            sys.executable, "-m", "reidkit", "match", video, "--gallery", gallery, "--out", self.out, *options
        )

    def run_peer(self, video, gallery):
        return measure_command(*self.arguments.peer, video, "--gallery", gallery, "--out", self.out)

    def run_peer_with_our_embedder(self, video, gallery):
        (python, script), embedder = self.arguments.peer, resolve_model_path(self.arguments.model, "embedder")
        options = "--gallery", gallery, "--out", self.out, "--threshold", THRESHOLDS[0]
        return measure_command(python, Path(__file__).with_name("lookup_peer.py"), embedder, script, video, *options)

    def measure_tool(self, task, tool, repeat_count=1, thresholds=(-1,)):
        """The median timing, and the threshold with the best F1 with its counts."""
        timings, counts, (video,) = [], defaultdict(Counter), (task / "videos").iterdir()
        for gallery in self.iterate_galleries(task):
            for _ in range(repeat_count):
                shutil.rmtree(self.out, ignore_errors=True)
                timings.append(tool(video, gallery))
            for threshold in thresholds:
                counts[threshold] += scoring.count_names(task, gallery, self.out, threshold)
        best = max(thresholds, key=lambda threshold: scoring.format_name_metrics(counts[threshold])[2])
        return list(map(statistics.median, zip(*timings, strict=True))), best, counts[best]

    def compare_with_peer(self, label, task):
        results = {"reidkit": self.measure_tool(task, self.run_reidkit, REPEAT_COUNT)}
        if "own" in self.arguments.peer_embedders:
            results["peer"] = self.measure_tool(task, self.run_peer)
        if "ours" in self.arguments.peer_embedders:
            result = self.measure_tool(task, self.run_peer_with_our_embedder, thresholds=THRESHOLDS)
            results[f"peer, our embedder at {result[1]:.2f}"] = result
        rows, reidkit_seconds = [], results["reidkit"][0][0]
        for name, ((seconds, cpu, memory), _, counts) in results.items():
            costs = [f"{seconds:.2f}", f"{cpu:.2f}", f"{seconds / reidkit_seconds:.1f}", f"{memory:.0f}"]
            rows.append([label, name, *scoring.format_name_metrics(counts), *costs])
        return rows


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("tasks", nargs="+", type=Path, metavar="TASK")
    parser.add_argument("--peer", nargs=2, metavar=("PYTHON", "SCRIPT"))
    parser.add_argument("--peer-embedders", nargs="+", choices=["own", "ours"], default=["own", "ours"])
    parser.add_argument("--long", action="store_true", help="also the first task as a minute of 1080p at 25 frames/s")
    parser.add_argument("--harder", action="store_true", help="the harder forms, without the peer")
    parser.add_argument("--crowd", type=Path, nargs="+", help="data sets, from which 3,000 people join each gallery")
    parser.add_argument("--model", type=Path)
    parser.add_argument("--detector", type=Path)
    parser.add_argument("--inspector", metavar="FILE|none")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as directory:
        benchmark = LookupBenchmark(arguments, temporary_directory := Path(directory))
        tasks = {task.name: task for task in arguments.tasks if (task / "truth.csv").exists()}
        if arguments.peer:
            use_compiled_code(
                temporary_directory / "compiled", [sys.executable, "-m", "reidkit", "demo", "--out", benchmark.out]
            )
            if arguments.long:
                tasks[f"{arguments.tasks[0].name}, 1080p"] = lookup_forms.create_long_1080p(
                    arguments.tasks[0], temporary_directory / "long"
                )
            measure_command(*arguments.peer, "--help")  # compiles its modules
            rows = [row for label, task in tasks.items() for row in benchmark.compare_with_peer(label, task)]
            print_table(["Task", "Tool", *METRICS, "Seconds", "CPU s", "Time ratio", "MB"], rows)
        elif arguments.crowd:
            benchmark.print_accuracy(
                lookup_forms.create_crowded_form(task, temporary_directory / f"crowd-{name}", arguments.crowd)
                for name, task in tasks.items()
            )
        elif tasks and not arguments.harder:
            benchmark.print_accuracy(tasks.items())
        if arguments.harder:
            forms = {
                name: lookup_forms.create_harder_forms(task, temporary_directory / name) for name, task in tasks.items()
            }
            benchmark.print_accuracy((f"{name}, {label}", form) for name in forms for label, form in forms[name])
        for task in arguments.tasks:
            if (task / "clips.csv").exists():
                benchmark.print_clip_counts(task)


if __name__ == "__main__":
    main()
