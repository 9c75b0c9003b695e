"""From a data set and a model to trials: the queries, the gallery that they are ranked against, and their vectors."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np

from reidkit.datasets.samples import Dataset, Sample, load_images
from reidkit.datasets.splits import compute_stable_hash
from reidkit.errors import UsageError
from reidkit.evaluation.ranking import iterate_similarities
from reidkit.progress import Progress
from reidkit.runtime.runner import Runner

BATCH_SIZE = 128
SINGLE_SHOT_DRAWS = 10


def embed_paths(runner: Runner, paths: Sequence[Path]) -> dict[Path, np.ndarray]:
    """Each image's unit vector."""
    paths = list(dict.fromkeys(paths))
    vectors: dict[Path, np.ndarray] = {}
    size = runner.card.height, runner.card.width
    with ThreadPoolExecutor(1) as executor, Progress("embedding", len(paths), "images") as progress:
        future = executor.submit(load_images, paths[:BATCH_SIZE], *size)
        for start in range(0, len(paths), BATCH_SIZE):
            batch, images = paths[start : start + BATCH_SIZE], future.result()
            future = executor.submit(load_images, paths[start + BATCH_SIZE : start + 2 * BATCH_SIZE], *size)
            vectors.update(zip(batch, runner(images)[0], strict=True))
            progress.advance(len(batch))
    return vectors


def iterate_galleries(dataset: Dataset) -> Iterator[list[Sample]]:
    """The whole gallery, or for a single-shot protocol, seeded draws of one image of each person."""
    samples_by_person = defaultdict(list)
    for sample in dataset.gallery:
        samples_by_person[sample.person].append(sample)
    if not dataset.single_shot or len(samples_by_person) == len(dataset.gallery):
        yield dataset.gallery
        return
    for seed in range(SINGLE_SHOT_DRAWS):
        yield [
            samples[int(compute_stable_hash(f"shot/{person}", seed) * len(samples))]
            for person, samples in samples_by_person.items()
        ]


def list_query_images(dataset: Dataset, multi_query: bool) -> list[list[Path]]:
    """The images that make up each query. With `multi_query`, those are all of its person from its camera."""
    if not multi_query:
        return [[sample.path] for sample in dataset.query]
    if dataset.name == "Market-1501" and not dataset.more_queries:
        raise UsageError("multi-query on Market-1501 needs its directory 'gt_bbox'")
    if len({sample.camera for sample in dataset.query + dataset.gallery}) == 1:
        raise UsageError(f"multi-query needs two cameras or more, and {dataset.name} has one")
    paths_by_view: dict[tuple[str, int], dict[Path, None]] = defaultdict(dict)
    for sample in dataset.more_queries or dataset.query + dataset.gallery:
        paths_by_view[sample.person, sample.camera][sample.path] = None
    return [list(paths_by_view[sample.person, sample.camera]) or [sample.path] for sample in dataset.query]


def stack_vectors(vectors: Mapping[Path, np.ndarray], queries: list[list[Path]], gallery: list[Sample]) -> np.ndarray:
    """Each query's mean vector, and then the gallery's vectors."""
    means = [sum(vectors[path] for path in paths) / len(paths) for paths in queries]
    return np.array(means + [vectors[sample.path] for sample in gallery], np.float32)


def iterate_scores(vectors: np.ndarray, query_count: int, reranked: bool) -> Iterator[np.ndarray]:
    if reranked:
        from reidkit.evaluation.reranking import rerank  # SciPy is slow to import

        return rerank(vectors, query_count)
    return iterate_similarities(vectors[:query_count], vectors[query_count:])
