import math

import numpy as np
import pytest
from tracking.synthetic import FakeEmbedder

from reidkit.tracking.appearance import AppearanceScale
from reidkit.tracking.observations import Observation
from reidkit.tracking.repair import is_duplicate, join_target, split_target, undo_swap
from reidkit.tracking.target import RECENT_POINTS, Point, Target
from reidkit.tracking.track import Visibility

PEOPLE = {"a": [1, 0, 0], "b": [0.6, 0.8, 0], "c": [0, 0, 1], "d": [0.39, 0.92, 0]}
SCALE = AppearanceScale(FakeEmbedder.card)


def create_target(identities, start=0, x=0):
    """One observation each second, of each person in `identities`."""
    points, observations = [], []
    for time, identity in enumerate(identities, start):
        points.append(Point(time, time, (x, 0, x + 40, 100), 0.9, False, True))
        observations.append(Observation(time, time, 1, np.float32(PEOPLE[identity]), None, Visibility(), None, 1))
    return Target(points, observations, 4)


def test_swap_is_undone_at_the_encounter_with_the_highest_gain():
    target, other = create_target("aaabb"), create_target("bbbaa", x=10)
    undo_swap(target, [(1, other), (2, other), (3, other)], SCALE)
    assert target.appearance == pytest.approx(PEOPLE["a"], abs=1e-6)
    assert other.appearance == pytest.approx(PEOPLE["b"], abs=1e-6)
    assert [point.box[0] for point in target.points] == [0, 0, 0, 10, 10]


def test_lost_target_recovers_a_suffix_from_another_target():
    target, lost = create_target("aaabb"), create_target("bbb")
    undo_swap(target, [(2, lost)], SCALE)
    assert (target.end, lost.end) == (2, 4)


def test_encounter_without_a_swap_changes_nothing():
    target, other = create_target("aaaaa"), create_target("bbbbb", x=10)
    undo_swap(target, [(2, other)], SCALE)
    assert {point.box[0] for point in target.points} == {0}


@pytest.mark.parametrize(
    ("lost_identities", "x", "is_joined"),
    [(["aaa", "ccc"], 50, True), (["ccc"], 50, False), (["aaa", "aaa"], 50, False), (["aaa"], 900, False)],
)
def test_join_requires_one_similar_and_reachable_target(lost_identities, x, is_joined):
    earlier = [create_target(identities) for identities in lost_identities]
    assert join_target(create_target("aa", start=4, x=x), earlier, SCALE) == is_joined
    assert earlier[0].end == (5 if is_joined else 2)


@pytest.mark.parametrize(
    ("identities", "x", "expected"), [("aa", 5, True), ("cc", 5, False), ("aa", 60, False), ("aaaa", 5, False)]
)
def test_short_similar_overlapping_target_is_a_duplicate(identities, x, expected):
    assert is_duplicate(create_target(identities, start=2, x=x), [create_target("a" * 8)], SCALE) == expected


@pytest.mark.parametrize(
    ("positions", "expected"),
    [([0, 0, 200, 0, 0, 0], False), ([0, 0, 0, 200, 200], True), ([0, *[200] * 5, 0, 0], True)],
)
def test_brief_displacement_is_not_movement(positions, expected):
    target = create_target("a")
    for time, x in enumerate(positions, 1):
        target.extend(create_target("a", time, x).points, [])
    assert target.has_moved == expected


@pytest.mark.parametrize("point_count", [3, 2 * RECENT_POINTS + 50])
def test_cut_restores_the_statistics_of_the_kept_points(point_count):
    target = create_target("a" * point_count)
    target.archive_points(math.inf)
    suffix = create_target("b" * 6, start=point_count, x=200)
    target.extend([point._replace(score=0.2) for point in suffix.points], suffix.observations)
    assert target.has_moved
    target.cut(point_count)
    assert not target.has_moved
    assert (target.mean_score, target.weight, target.end) == pytest.approx((0.9, point_count, point_count - 1))


def test_cut_does_not_count_a_displacement_again():
    target = create_target("a")
    for time, x in enumerate([200, 200, 0, 0, 0, 0, 0], 1):
        target.extend(create_target("a", time, x).points, [])
    for time in 7, 6:
        target.cut(time)
    assert not target.has_moved


@pytest.mark.parametrize(("gap_s", "is_split"), [(1, False), (2, True)])
def test_split_threshold_is_lower_across_an_occlusion(gap_s, is_split):
    target, suffix = create_target("a" * 9), create_target("d" * 6, start=8 + gap_s)
    target.extend(suffix.points, suffix.observations)
    assert (split_target(target, [], SCALE) is not None) == is_split
    assert target.end == (8 if is_split else suffix.end)


@pytest.mark.parametrize(
    ("identity", "start", "x", "is_split"),
    [("a", 10, 30, True), ("c", 10, 30, False), ("a", 10, 900, False), ("a", 13, 30, True)],
    ids=["first person", "other person", "far away", "later"],
)
def test_target_is_split_when_its_first_person_reappears_beside_it(identity, start, x, is_split):
    target, new_target = create_target("a" * 9 + "d" * 6), create_target(identity * 2, start, x)
    assert (split_target(target, [new_target], SCALE) is not None) == is_split
    assert target.end == (8 if is_split else 14)


def test_crop_of_another_person_is_omitted_from_the_track():
    target = create_target("caaaaaaa")
    for observation in target.observations:
        observation.image = np.zeros((8, 4, 3), np.uint8)
    times = [crop.time for crop in target.to_track(True, SCALE).crops]
    assert len(times) == 4 and 0 not in times
