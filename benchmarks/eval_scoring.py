"""The time from vectors to CMC and mAP, beside torchreid's compiled scorer, and whether the two agree.

python benchmarks/eval_scoring.py --data market1501 --torchreid deep-person-reid [--model M] [--vectors cache.npy]

The peer's scorer is compiled in a temporary directory, which needs Cython, setuptools and a C compiler.
"""

import argparse
import runpy
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from importlib import import_module
from pathlib import Path

import numpy as np
import torch

from reidkit.datasets.layouts import open_dataset
from reidkit.evaluation import protocols
from reidkit.evaluation.ranking import score_vectors
from reidkit.runtime.models import open_model

REPEAT_COUNT = 5


def compile_scorer(source: Path) -> Callable:
    build = (
        "import numpy, setuptools, Cython.Build as cython;"
        "setuptools.setup(ext_modules=cython.cythonize('rank_cy.pyx'), include_dirs=[numpy.get_include()])"
    )
    with tempfile.TemporaryDirectory() as directory:
        shutil.copy(source, directory)
        subprocess.run([sys.executable, "-c", build, "-q", "build_ext", "-i"], cwd=directory, check=True, stdout=2)
        sys.path.append(directory)
        return import_module("rank_cy").evaluate_cy


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", required=True)
    parser.add_argument("--torchreid", required=True, type=Path, help="a checkout of deep-person-reid")
    parser.add_argument("--model", type=Path, help="the bundled embedder if left out")
    parser.add_argument("--vectors", type=Path, help="a .npy file that keeps the vectors between runs")
    arguments = parser.parse_args()

    dataset = open_dataset(arguments.data)
    query, gallery = dataset.query, dataset.gallery
    if arguments.vectors and arguments.vectors.exists():
        vectors = np.load(arguments.vectors)
    else:
        vectors_by_path = protocols.embed_paths(
            open_model(arguments.model, "embedder"), [sample.path for sample in query + gallery]
        )
        vectors = protocols.stack_vectors(vectors_by_path, [[sample.path] for sample in query], gallery)
        if arguments.vectors:
            np.save(arguments.vectors, vectors)
    query_vectors, gallery_vectors = np.split(vectors, [len(query)])

    metrics = arguments.torchreid / "torchreid" / "metrics"
    peer_rank = compile_scorer(metrics / "rank_cylib" / "rank_cy.pyx")
    peer_distance = runpy.run_path(str(metrics / "distance.py"))["compute_distance_matrix"]
    people = np.split(np.unique([sample.person for sample in query + gallery], return_inverse=True)[1], [len(query)])
    cameras = np.split(np.array([sample.camera for sample in query + gallery]), [len(query)])

    def score_with_torchreid() -> tuple[float, float]:
        distances = peer_distance(torch.from_numpy(query_vectors), torch.from_numpy(gallery_vectors), "cosine").numpy()
        cmc, mean_precision = peer_rank(distances, *people, *cameras, 50)
        return 100 * cmc[0], 100 * mean_precision

    def score_with_reidkit() -> tuple[float, float]:
        scores = score_vectors(query_vectors, gallery_vectors, query, gallery)
        return scores["rank1"], scores["mAP"]

    runs: dict[str, list[tuple[float, ...]]] = {"torchreid": [], "reidkit": []}
    for _ in range(REPEAT_COUNT):
        for name, scorer in zip(runs, (score_with_torchreid, score_with_reidkit), strict=True):
            wall_s, cpu_s = time.perf_counter(), time.process_time()
            scores = scorer()
            runs[name].append((time.perf_counter() - wall_s, time.process_time() - cpu_s, *scores))
    medians = {name: np.median(rows, axis=0) for name, rows in runs.items()}
    print(f"{'':12}{'seconds':>9}{'CPU s':>9}{'rank1':>9}{'mAP':>9}")
    for name, row in medians.items():
        print(f"{name:12}" + "".join(f"{value:9.2f}" for value in row))
    print(f"reidkit is {medians['torchreid'][0] / medians['reidkit'][0]:.1f} times as fast (median of {REPEAT_COUNT})")


if __name__ == "__main__":
    main()
