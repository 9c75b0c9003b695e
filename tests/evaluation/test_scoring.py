"""The block-wise scorers, compared with direct implementations of their definitions."""

import tracemalloc
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from reidkit.datasets.samples import Dataset, Sample
from reidkit.errors import ReidkitError
from reidkit.evaluation import lomo, protocols, ranking
from reidkit.evaluation.detection import compute_average_precision
from reidkit.evaluation.ranking import compute_ranking_metrics, iterate_similarities, score_vectors
from reidkit.evaluation.reranking import rerank
from reidkit.evaluation.verification import PairScores
from reidkit.evaluation.xqda import learn_metric
from reidkit.vectors import l2_normalize

seeded = settings(derandomize=True, deadline=None, max_examples=20)


def generate_samples(seed, count, cameras=3):
    rng = np.random.default_rng(seed)
    people = rng.integers(max(count // 8, 2), size=count)
    vectors = l2_normalize(rng.normal(size=(count, 16))[people] + rng.normal(size=(count, 16)))
    return vectors, [Sample(Path(str(i)), str(person), i % cameras) for i, person in enumerate(people)]


@seeded
@given(st.integers(0, 999), st.integers(1, 4), st.sampled_from([1, 6]))
def test_cmc_and_map_match_a_full_sort(seed, cameras, digits):
    vectors, gallery = generate_samples(seed, 90, cameras)
    query, rows = gallery[:30], (vectors[:30] @ vectors.T).round(digits)
    first_ranks, precisions = [], []
    for query_sample, row in zip(query, rows, strict=True):
        results = [
            (-value, sample.person == query_sample.person)
            for value, sample in zip(row, gallery, strict=True)
            if sample != query_sample
            and (cameras == 1 or (sample.person, sample.camera) != (query_sample.person, query_sample.camera))
        ]
        if ranks := [rank for rank, (_, is_match) in enumerate(sorted(results), 1) if is_match]:
            first_ranks.append(ranks[0])
            precisions.append(np.mean([match_count / rank for match_count, rank in enumerate(ranks, 1)]))
    expected = {f"rank{k}": 100 * np.mean(np.array(first_ranks) <= k) for k in (1, 5, 10, 20)}
    assert compute_ranking_metrics(rows, query, gallery).get_metrics() == pytest.approx(
        expected | {"mAP": 100 * np.mean(precisions)}
    )


def test_collapsed_model_scores_zero_and_nan_is_rejected():
    vectors, samples = generate_samples(0, 80)
    same = np.ones_like(vectors)
    assert score_vectors(same, same, samples, samples)["rank20"] == 0
    with pytest.raises(ReidkitError, match="NaN"):
        score_vectors(same * np.nan, same, samples, samples)
    with pytest.raises(ReidkitError, match="nothing to score"):
        score_vectors(same[:1], same[:1], samples[:1], samples[:1])


def rerank_densely(vectors, query_count, k1=20, k2=6, blend=0.3):
    distance = ((vectors[:, None] - vectors) ** 2).sum(2)
    distance /= distance.max(1, keepdims=True)
    order = distance.argsort(1)

    def find_reciprocal_neighbors(i, k):
        return {j for j in order[i, : k + 1] if i in order[j, : k + 1]}

    wide, narrow = ([find_reciprocal_neighbors(i, k) for i in range(len(vectors))] for k in (k1, k1 // 2))
    encoded = np.zeros_like(distance)
    for i, neighbors in enumerate(wide):
        members = list(
            neighbors.union(*(narrow[j] for j in neighbors if len(narrow[j] & neighbors) > 2 / 3 * len(narrow[j])))
        )
        encoded[i, members] = np.exp(-distance[i, members]) / np.exp(-distance[i, members]).sum()
    encoded = encoded[order[:, :k2]].mean(1)
    jaccard = [1 - np.minimum(row, encoded).sum(1) / np.maximum(row, encoded).sum(1) for row in encoded[:query_count]]
    return ((1 - blend) * np.array(jaccard) + blend * distance[:query_count])[:, query_count:]


@pytest.mark.parametrize("count", [4, 15, 120, 811])
def test_reranking_matches_the_dense_equations(count, monkeypatch):
    monkeypatch.setattr(ranking, "BLOCK_VALUES", 1)
    vectors, _ = generate_samples(count, count)
    expected = 1 - rerank_densely(vectors, count // 3)
    np.testing.assert_allclose(list(rerank(vectors, count // 3)), expected, atol=1e-5)


@pytest.mark.parametrize("reranked", [False, True])
def test_no_matrix_of_all_pairs_is_allocated(reranked, monkeypatch):
    monkeypatch.setattr(ranking, "BLOCK_VALUES", 1)
    vectors, samples = generate_samples(0, 8000)
    tracemalloc.start()
    compute_ranking_metrics(protocols.iterate_scores(vectors, 4000, reranked), samples[:4000], samples[4000:])
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 4000 * 4000 * 4 * 0.75


@seeded
@given(st.integers(0, 999), st.sampled_from([1e-6, 0.01, 0.3]))
def test_true_match_rate_matches_sorted_pairs(seed, rate):
    vectors, samples = generate_samples(seed, 120)
    query, gallery, rows = samples[:40], samples[40:], vectors[:40] @ vectors[40:].T
    same = np.array([[a.person == b.person for b in gallery] for a in query])
    across = np.array([[a.camera != b.camera for b in gallery] for a in query])
    limit = np.sort(rows[~same])[::-1][int(rate * (~same).sum())]
    pairs = PairScores()
    pairs.add(iterate_similarities(vectors[:40], vectors[40:]), query, gallery)
    true_match_rate, threshold = pairs.compute_operating_point(rate)
    assert threshold == pytest.approx(limit, abs=1e-5)
    assert true_match_rate == pytest.approx(100 * (rows[same & across] > limit).mean())


def test_single_shot_samples_one_image_of_each_person():
    _, samples = generate_samples(0, 60)
    dataset = Dataset("set", [], [], samples, single_shot=True)
    draws = list(protocols.iterate_galleries(dataset))
    assert all(sorted(s.person for s in draw) == sorted({s.person for s in samples}) for draw in draws)
    assert len(set(map(tuple, draws))) == 10
    assert draws == list(protocols.iterate_galleries(dataset))


def test_multi_query_pools_only_the_querys_own_camera():
    a, b, c, d = (Sample(Path(name), "x", camera) for name, camera in zip("abcd", (1, 1, 2, 1), strict=True))
    assert protocols.list_query_images(Dataset("set", [], [a], [a, b, c]), True) == [[a.path, b.path]]
    assert protocols.list_query_images(Dataset("set", [], [a], [b, c], more_queries=[c, d]), True) == [[d.path]]
    with pytest.raises(ReidkitError, match="two cameras"):
        protocols.list_query_images(Dataset("set", [], [a], [b]), True)
    with pytest.raises(ReidkitError, match="gt_bbox"):
        protocols.list_query_images(Dataset("Market-1501", [], [a], [c]), True)


def test_average_precision_counts_a_repeated_box_as_false():
    a, b, c = [0, 0, 10, 10], [20, 0, 30, 10], [40, 0, 50, 10]
    detections = [([a, [1, 0, 11, 10], b], [0.9, 0.8, 0.6]), ([c], [0.7]), ([], [])]
    truth = [[a, b], [], [a, c]]
    # By score: right, repeated, false, right; of four people.
    result = compute_average_precision([tuple(map(np.array, pair)) for pair in detections], list(map(np.array, truth)))
    assert result == pytest.approx(100 * (1 + 2 / 4) / 4)


def test_lomo_counts_and_patterns():
    rng = np.random.default_rng(0)
    codes = rng.integers(7, size=(32, 21))
    expected = [
        [max((codes[top : top + 10, left : left + 10] == code).sum() for left in (0, 5, 10)) for code in range(7)]
        for top in range(0, 21, 5)
    ]
    assert lomo.compute_maximal_occurrence(codes, 7).tolist() == expected
    gray = np.full((7, 7), 100.0)
    gray[3, 6], gray[0, 3], gray[3, 0] = 131, 69, 129
    assert lomo.compute_siltp(gray, 3)[3, 3] == lomo.compute_siltp(gray / 4, 3)[3, 3] == 2 * 27 + 1 * 9


def test_xqda_learns_to_ignore_what_varies_within_a_person():
    rng = np.random.default_rng(0)
    appearances, illumination = rng.normal(size=(200, 1, 12)), 4 * rng.normal(size=(200, 2, 6))
    mixing = rng.normal(size=(18, 500))
    descriptors = l2_normalize(
        np.concatenate([appearances.repeat(2, 1), illumination], 2).reshape(400, 18) @ mixing
    ).astype("f4")
    metric = learn_metric(descriptors[:200], np.arange(100).repeat(2).astype(str))

    def compute_rank1(vectors):
        return ((vectors[::2] @ vectors[1::2].T).argmax(1) == np.arange(100)).mean()

    assert compute_rank1(descriptors[200:]) < 0.2 < 0.95 < compute_rank1(metric(descriptors[200:]))


def test_lomo_distinguishes_uniform_colors():
    red, blue = (lomo.compute_lomo(np.full((128, 48, 3), color, np.uint8)) for color in ((200, 40, 40), (40, 40, 200)))
    assert red @ blue == pytest.approx(0.5, abs=1e-4)  # they share their texture, which is half of the descriptor


def test_lomo_is_robust_to_illumination():
    first, second = np.random.default_rng(0).integers(40, 250, (2, 16, 6, 3), np.uint8).repeat(8, 1).repeat(8, 2)
    bright, dim, other, black = map(lomo.compute_lomo, (first, first // 2, second, first * 0))
    assert bright.shape == (26960,)
    assert np.linalg.norm([bright, black], axis=1) == pytest.approx(1, abs=1e-5)
    assert bright @ dim > 0.95 > 0.8 > bright @ other
