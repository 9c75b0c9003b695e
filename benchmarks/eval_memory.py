"""Peak memory and time of scoring and re-ranking, on synthetic vectors for a multiple of Market-1501's test set.

python benchmarks/eval_memory.py --times 10
"""

import argparse
import resource
import sys
import time
from pathlib import Path

import numpy as np

from reidkit.datasets.samples import Sample
from reidkit.evaluation import protocols
from reidkit.evaluation.ranking import compute_ranking_metrics

QUERY_COUNT, GALLERY_COUNT, PERSON_COUNT = 3368, 15913, 750


def generate_dataset(scale: int, dimensions: int) -> tuple[dict[Path, np.ndarray], list[Sample], list[Sample]]:
    """Vectors, query and gallery. As with a real model, people differ along few directions, and some look alike."""
    rng = np.random.default_rng(0)
    centres, directions = rng.normal(size=(scale * PERSON_COUNT, 48)), rng.normal(size=(48, dimensions))
    samples, vectors = [], {}
    for index, person in enumerate(rng.integers(len(centres), size=scale * (QUERY_COUNT + GALLERY_COUNT))):
        samples.append(Sample(Path(f"{index}.jpg"), str(person), index % 6))
        vector = (centres[person] + 0.85 * rng.normal(size=48)) @ directions
        vectors[samples[-1].path] = (vector / np.linalg.norm(vector)).astype(np.float32)
    return vectors, samples[: scale * QUERY_COUNT], samples[scale * QUERY_COUNT :]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--times", type=int, default=10, help="the set's size, in Markets")
    parser.add_argument("--dimensions", type=int, default=512)
    arguments = parser.parse_args()
    vectors, query, gallery = generate_dataset(arguments.times, arguments.dimensions)
    stacked = protocols.stack_vectors(vectors, [[sample.path] for sample in query], gallery)
    print(f"{len(query):,} queries, {len(gallery):,} gallery, {arguments.dimensions} dimensions")
    print(f"{'':12}{'seconds':>9}{'CPU s':>9}{'peak GB':>9}{'mAP':>7}")
    for name, reranked in (("plain", False), ("re-ranked", True)):
        wall_s, cpu_s = time.perf_counter(), time.process_time()
        result = compute_ranking_metrics(protocols.iterate_scores(stacked, len(query), reranked), query, gallery)
        wall_s, cpu_s = time.perf_counter() - wall_s, time.process_time() - cpu_s
        peak_gb = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e9 * (1 if sys.platform == "darwin" else 1024)
        print(f"{name:12}{wall_s:9.1f}{cpu_s:9.1f}{peak_gb:9.2f}{result.mean_precision:7.1f}", flush=True)


if __name__ == "__main__":
    main()
