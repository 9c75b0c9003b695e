"""Score `search --describe` on VIPeR's people with PETA's labels, or time it on a large run.

    python benchmarks/describe.py accuracy PETA_DIRECTORY
    python benchmarks/describe.py speed [--tracks N]

For accuracy, the first crop of each of the 632 people is stored as a track, and each query is typed as text. For speed,
the tracks have random vectors, and each has the same small crop.
"""

import argparse
import resource
import sqlite3
import subprocess
import sys
import tempfile
import time
from contextlib import closing
from pathlib import Path

import numpy as np

sys.path.insert(0, str(Path(__file__).parents[1]))

import reidkit
from reidkit.cli.tables import print_table
from reidkit.files import ASSETS
from reidkit.media.photo import limit_height, read_photo, to_jpeg
from reidkit.runtime.bundled import EMBEDDER_PATHS
from reidkit.runtime.models import open_model
from reidkit.store.database import STORE_FILE
from reidkit.store.directory import claim_run
from reidkit.store.rows import Source
from reidkit.store.tracks import NO_PATH
from reidkit.tracking.embedding import embed_crops
from reidkit.tracking.track import Crop, Track
from reidkit.vectors import l2_normalize
from tools.attributes.labels import compute_targets, iterate_queries
from tools.attributes.peta import read_subset

DISTINCT_TRACKS = 2000


def create_run(directory, model, fingerprint, vectors_and_jpegs):
    """Track numbers count from 0."""
    with claim_run(directory, "match") as store, store.transaction():
        store.put_settings(keep_unknown=True, model=model, model_fingerprint=fingerprint)
        store.sources.put(source := Source("crops", camera="crops", keep_unknown=True))
        for number, (vector, jpeg) in enumerate(vectors_and_jpegs):
            track = Track(number, number, number + 1, vector, 1.0, (Crop(number, 1.0, jpeg),), NO_PATH)
            store.tracks.put(source, track, fingerprint)


def measure_accuracy(directory, model, peta):
    embedder = open_model(model, "embedder")
    paths, labels = zip(*read_subset(peta / "VIPeR", 1), strict=True)
    crops, rows = list(map(read_photo, paths)), []
    tracks = zip(embed_crops(embedder, crops), map(to_jpeg, crops), strict=True)
    create_run(directory, model, embedder.fingerprint, tracks)
    for query, is_true in iterate_queries(np.array(list(map(compute_targets, labels)))):
        results = reidkit.search(directory, describe=", ".join(query)).results
        rows.append((query, is_true.sum(), is_true[[result.sighting.track for result in results[:10]]].mean()))
    cells = [(", ".join(query), count, f"{precision:.1f}") for query, count, precision in rows]
    print_table(["Query", "True answers", "Precision at 10"], cells)
    for size in (1, 2):
        precisions = [precision for query, _, precision in rows if len(query) == size]
        print(f"{size} attribute(s), {len(precisions)} queries: precision at 10 is {np.mean(precisions):.3f}")


def repeat_tracks(directory, track_count):
    """Copy the first tracks' rows in SQL, which is far quicker than storing each track."""
    with closing(sqlite3.connect(directory / STORE_FILE)) as db, db:
        for table, keys in (("tracks", ("id", "number")), ("crops", ("track",)), ("vectors", ("track",))):
            columns = [row[1] + " + ?1" * (row[1] in keys) for row in db.execute(f"PRAGMA table_info({table})")]
            query = f"INSERT INTO {table} SELECT {', '.join(columns)} FROM {table} WHERE {keys[0]} <= ?2"
            offsets = range(DISTINCT_TRACKS, track_count, DISTINCT_TRACKS)
            db.executemany(query, [(offset, min(DISTINCT_TRACKS, track_count - offset)) for offset in offsets])


def measure_speed(directory, model, track_count):
    jpeg = to_jpeg(limit_height(read_photo(min((ASSETS / "samples/crops").iterdir())), 32), 30)
    vectors = l2_normalize(np.random.default_rng(0).standard_normal((DISTINCT_TRACKS, 256), np.float32))
    create_run(directory, model, open_model(model, "embedder").fingerprint, ((vector, jpeg) for vector in vectors))
    repeat_tracks(directory, track_count)
    command = [sys.executable, "-m", "reidkit", "search", directory, "--describe", "red jacket, blue jeans, backpack"]
    for _ in range(3):
        start_s, start_cpu_s = time.perf_counter(), sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
        subprocess.run(command, check=True, capture_output=True)
        cpu_s = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - start_cpu_s
        print(f"{track_count:,} tracks: {time.perf_counter() - start_s:.2f} s, with {cpu_s:.2f} s of CPU time")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--model", choices=EMBEDDER_PATHS)
    commands = parser.add_subparsers(dest="command", required=True)
    commands.add_parser("accuracy").add_argument("peta", type=Path, metavar="PETA_DIRECTORY")
    commands.add_parser("speed").add_argument("--tracks", type=int, default=1_000_000)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as directory:
        if arguments.command == "accuracy":
            measure_accuracy(Path(directory), arguments.model, arguments.peta)
        else:
            measure_speed(Path(directory), arguments.model, arguments.tracks)


if __name__ == "__main__":
    main()
