"""Compare `reidkit visits` with a task's ground truth: the visitors, each stay, and the time in zones.

    python benchmarks/visits.py TASK [--run RUN]

`scoring.py` says what a TASK is. Each video is a camera, and all start together. The zones are the left and the right
half of each camera. The true times count the frames in which the bottom center of a true box is in the zone.
"""

import argparse
import tempfile
from collections import Counter, defaultdict
from pathlib import Path

import scoring

import reidkit
from reidkit.cli.tables import print_table

HALVES = {"left": "0,0,0.5,1", "right": "0.5,0,1,1"}


def read_truth(task, sources):
    """Return the times at which each person is in view, and the seconds in each zone."""
    times, zone_seconds = defaultdict(list), Counter()
    for row in scoring.read_csv(task / "truth.csv"):
        source = sources[row.get("video", min(sources))]
        frame_interval_s = source.duration / source.frame_count
        times[row["person"]].append((int(row["frame"]) - 1) * frame_interval_s)
        half = "left" if float(row["x"]) + float(row["w"]) / 2 < source.width / 2 else "right"
        zone_seconds[f"{source.camera}-{half}"] += frame_interval_s
    return times, zone_seconds


def find_main_identities(task, run):
    """For each person, the identity that has most of their tracked time."""
    true_people, seconds = scoring.find_true_people(scoring.iterate_frames(task, run.folder)), defaultdict(Counter)
    for journey in run.identities:
        for sighting in journey.sightings:
            person = true_people.get((sighting.video, sighting.track))
            seconds[person][journey.identity] += sighting.end_s - sighting.start_s
    return {person: counts.most_common(1)[0][0] for person, counts in seconds.items()}


def print_comparison(task, directory):
    run = reidkit.index(task / "videos", directory, save_tracks=True)
    cameras = sorted({source.camera for source in run.sources.values()})
    zones = [f"{camera}:{camera}-{half}={corners}" for camera in cameras for half, corners in HALVES.items()]
    summary, (times, zone_seconds) = reidkit.count_visits(directory, zones=zones), read_truth(task, run.sources)
    print(f"{summary.visitors} visitors ({len(summary.uncertain_identities)} uncertain) for {len(times)} people")
    identities, stays, rows = find_main_identities(task, run), Counter(), []
    for visit in summary.visits:
        stays[visit.identity] += visit.duration_s
    for person, person_times in sorted(times.items()):
        expected, actual = max(person_times) - min(person_times), stays[identities.get(person)]
        rows.append([person, identities.get(person), f"{expected:.1f}", f"{actual:.1f}", f"{actual - expected:+.1f}"])
    print_table(["Person", "Identity", "True stay, s", "Stay, s", "Error, s"], rows)
    rows = [
        [zone.name, f"{expected:.1f}", f"{zone.seconds:.1f}", f"{zone.seconds / expected - 1:+.1%}"]
        for zone in summary.zones
        if (expected := zone_seconds[zone.name])
    ]
    print_table(["Zone", "True time, s", "Time, s", "Error"], rows)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("task", type=Path, metavar="TASK")
    parser.add_argument("--run", type=Path, help="Keep the run here, so that a repetition decodes nothing.")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as temporary_directory:
        print_comparison(arguments.task, arguments.run or Path(temporary_directory))


if __name__ == "__main__":
    main()
