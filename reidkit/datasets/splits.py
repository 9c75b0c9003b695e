"""Deterministic train/test splits of people."""

import hashlib
from collections import defaultdict
from collections.abc import Collection, Iterable

from reidkit.datasets.samples import Sample

HOLDOUT_FRACTION = 0.2

Parts = tuple[list[Sample], list[Sample], list[Sample]]
"""Train, query and gallery."""


def compute_stable_hash(person: str, seed: int) -> float:
    """A person's random number in [0, 1). It depends on nobody else, so it holds when a set grows."""
    return int.from_bytes(hashlib.sha256(f"{seed}/{person}".encode(errors="replace")).digest()[:6], "big") / 2**48


def sample_people(people: Iterable[str], count: int, seed: int) -> set[str]:
    return set(sorted(set(people), key=lambda person: compute_stable_hash(person, seed))[:count])


def split_by_camera(samples: list[Sample], test_people: Collection[str]) -> Parts:
    """For sets with two views of each person: camera 1 gives the queries, and camera 2 the gallery."""
    test_samples = [sample for sample in samples if sample.person in test_people]
    train = [sample for sample in samples if sample.person not in test_people]
    return (
        train,
        [sample for sample in test_samples if sample.camera == 1],
        [sample for sample in test_samples if sample.camera == 2],
    )


def select_queries(samples: list[Sample]) -> tuple[list[Sample], list[Sample]]:
    """Each person's first image from each camera or harvested track is a query. All images are the gallery."""
    first_samples: dict[str, dict[tuple[int, str], Sample]] = defaultdict(dict)
    origins = defaultdict(set)
    for sample in samples:
        origins[sample.person].add(sample.origin)
        first_samples[sample.person].setdefault((sample.camera, sample.track), sample)
    return [
        sample for person in first_samples if len(origins[person]) > 1 for sample in first_samples[person].values()
    ], samples


def split_holdout(samples: list[Sample], seed: int) -> Parts:
    """Keep about a fifth of the people for testing: at least two who have a query, and at most half."""
    people = {sample.person for sample in samples}
    query_people = {sample.person for sample in select_queries(samples)[0]}
    test_people: set[str] = set()
    if len(query_people) >= 4:
        test_people = {
            person for person in people if compute_stable_hash(person, seed) < HOLDOUT_FRACTION
        } | sample_people(query_people, 2, seed)
        test_people -= query_people - sample_people(query_people, len(query_people) // 2, seed)
    return [sample for sample in samples if sample.person not in test_people], *select_queries(
        [sample for sample in samples if sample.person in test_people]
    )
