"""Score `reidkit index` on tasks, and `search --like` on photos of their people.

    python benchmarks/identities.py TASK... [--photos LIST.csv] [--model M] [--detector D]

`scoring.py` says what a TASK is. LIST.csv has the columns path, person and camera, where a camera has the name of its
video in the last TASK. Each person's first photo is searched for on the other cameras.
"""

import argparse
import tempfile
from pathlib import Path

import scoring

import reidkit
from reidkit.cli.tables import print_table


def search_by_photo(task, run, photos):
    true_people, is_correct = scoring.find_true_people(scoring.iterate_frames(task, run.folder)), []
    for row in {row["person"]: row for row in scoring.read_csv(photos)[::-1]}.values():
        other_cameras = [source.camera for name, source in run.sources.items() if Path(name).stem != row["camera"]]
        best = reidkit.search(run.folder, like=photos.parent / row["path"], camera=other_cameras).results[0].sighting
        is_correct.append(true_people.get((best.video, best.track)) == row["person"])
    print(f"From a photo of another camera, rank 1 is correct for {sum(is_correct)} of {len(is_correct)} people")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("tasks", nargs="+", type=Path, metavar="TASK")
    parser.add_argument("--photos", type=Path, metavar="LIST.csv")
    parser.add_argument("--model", type=Path)
    parser.add_argument("--detector", type=Path)
    arguments, rows = parser.parse_args(), []
    models = {"model": arguments.model, "detector": arguments.detector}
    with tempfile.TemporaryDirectory() as temporary_directory:
        for index, task in enumerate(arguments.tasks):
            run = reidkit.index(task / "videos", Path(temporary_directory, str(index)), save_tracks=True, **models)
            rows.append([task.name, *scoring.compute_identity_metrics(task, run.folder)])
        print_table(["Task", "IDF1", "Link precision", "Link recall", "Identities", "People"], rows)
        if arguments.photos:
            search_by_photo(task, run, arguments.photos)


if __name__ == "__main__":
    main()
