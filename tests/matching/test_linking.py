from dataclasses import replace
from itertools import combinations

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from matching.synthetic_site import SyntheticSite, normalize

from reidkit.matching import neighbours
from reidkit.matching.linking import assign_identities, link_tracks
from reidkit.matching.reviews import ReviewConstraints
from reidkit.matching.table import TrackTable


def to_pairs(labels):
    rows = {}
    for row, label in enumerate(labels):
        rows.setdefault(label, []).append(row)
    return {pair for members in rows.values() for pair in combinations(members, 2)}


@pytest.mark.parametrize(
    ("first", "second"),
    [([0] * 20, []), (list(range(9)) * 5, list(range(9)) * 3), (range(1500), range(1200, 3000)), (range(500), [])],
    ids=["one", "nine", "thousands", "strangers"],
)
def test_links_are_correct_for_few_people_and_for_many(first, second):
    site = SyntheticSite(camera_weight=0.5)
    tables = [
        site.create_table(person_ids, 20, number)
        for number, person_ids in enumerate((first, second))
        if len(person_ids)
    ]
    linked, expected = (
        to_pairs(link_tracks(tables, site.calibration, ReviewConstraints()).tolist()),
        to_pairs([*first, *second]),
    )
    assert len(linked - expected) <= 0.02 * len(expected) and len(linked & expected) >= 0.95 * len(expected)


@pytest.mark.parametrize(("people", "visits"), [(20, 150), (300, 8)])
def test_many_tracks_of_regulars_are_linked_and_people_in_similar_clothes_stay_apart(people, visits):
    site = SyntheticSite(camera_weight=0.5)
    site.people[:people] = normalize(site.people[:people] + 0.8 * site.people[1000 + np.arange(people) % 10])
    person_ids = site.rng.permutation(people * visits) % people
    linked, expected = (
        to_pairs(link_tracks([site.create_table(person_ids, 20)], site.calibration, ReviewConstraints()).tolist()),
        to_pairs(person_ids.tolist()),
    )
    assert len(linked - expected) <= 0.05 * len(expected) and len(linked & expected) >= 0.9 * len(expected)


@settings(derandomize=True, max_examples=40, deadline=None)
@given(st.lists(st.tuples(st.integers(0, 2), st.integers(0, 40), st.integers(0, 9)), min_size=1, max_size=20))
def test_tracks_that_are_in_view_together_never_share_an_identity(visits):
    site = SyntheticSite()
    tracks = [
        site.create_track(n, person_id, start, start + length) for n, (person_id, start, length) in enumerate(visits)
    ]
    for first, second in to_pairs(
        link_tracks([TrackTable.from_tracks(tracks)], site.calibration, ReviewConstraints()).tolist()
    ):
        assert tracks[first].end < tracks[second].start or tracks[second].end < tracks[first].start


def test_reviews_override_similarity():
    site = SyntheticSite()
    reviews = ReviewConstraints({0: "a", 1: "b", 2: "a"}, same=[(3, 4)], different=[(5, 6)])
    labels = link_tracks([site.create_table([0, 0, 1, 2, 3, 4, 4], 20)], site.calibration, reviews)
    assert to_pairs(labels.tolist()) == {(0, 2), (3, 4)}


def test_clock_times_add_links_that_similarity_alone_misses():
    site = SyntheticSite()
    tables = [site.create_table(range(600), 20, number) for number in (0, 1)]
    noise = site.rng.normal(size=(600, 96)) * site.rng.uniform(0, 0.25, (600, 1))
    tables[1] = replace(tables[1], vectors=normalize(tables[1].vectors + noise))
    clocked = [replace(table, clocks=table.starts + 5 * number) for number, table in enumerate(tables)]
    without_clocks, with_clocks = (
        to_pairs(link_tracks(cameras, site.calibration, ReviewConstraints()).tolist()) for cameras in (tables, clocked)
    )
    expected = to_pairs([*range(600)] * 2)
    assert len(with_clocks & expected) > len(without_clocks & expected) + 20 and len(with_clocks - expected) <= 6


def test_approximate_search_finds_the_nearest_neighbour():
    rng = np.random.default_rng(0)
    vectors = normalize(np.tile(rng.normal(size=(4000, 64)), (2, 1)) + 0.5 * rng.normal(size=(8000, 64)))
    assert len(vectors) > neighbours.MAX_EXACT_COUNT
    assert (neighbours.find_nearest_neighbours(vectors, 3)[:4000, 0] == np.arange(4000, 8000)).mean() > 0.9


def test_identities_do_not_depend_on_the_order_of_300_cameras():
    site, person_ids = SyntheticSite(), [*range(100)] * 3
    table = site.create_table(person_ids)
    for order in np.arange(300), site.rng.permutation(300):
        labels = link_tracks([table.take(slice(row, row + 1)) for row in order], site.calibration, ReviewConstraints())
        assert to_pairs(labels[order.argsort()].tolist()) == to_pairs(person_ids)


def test_glimpses_and_static_objects_are_unassigned_unless_reviewed():
    site = SyntheticSite()
    table = site.create_table([0, 1, 2, 3, 0], 20)
    table.ends[[1, 4]] = table.starts[[1, 4]] + 0.3
    table.weights[2], table.displacements[[2, 3]] = 2.0, 0.05
    labels = assign_identities([table], site.calibration, ReviewConstraints()).labels
    assert (labels < 0).tolist() == [False, True, True, False, False]
    assert assign_identities([table], site.calibration, ReviewConstraints({1: "a", 2: "b"})).labels.min() == 0


def test_confidence_is_low_for_an_ambiguous_identity():
    site = SyntheticSite()
    site.people[1] = normalize(site.people[0] + 1.1 * site.people[1])
    table = site.create_table([0, 1, *[*range(2, 8)] * 2], 20)
    labels, confidences = assign_identities([table], site.calibration, ReviewConstraints())
    assert labels[2] == labels[8] and confidences[2] == confidences[8] > 0.8
    assert confidences[0] < confidences[2:].min()
