from dataclasses import replace
from itertools import combinations
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from matching.synthetic_site import DIMENSIONS, SyntheticSite, normalize

from reidkit.errors import ReidkitError
from reidkit.gallery.loading import Gallery, Photo
from reidkit.gallery.templates import find_outliers
from reidkit.matching.matcher import UNKNOWN, match_tracks
from reidkit.matching.scorer import Scorer, load_default_coefficients
from reidkit.matching.sightings import SightingTracker
from reidkit.matching.table import TrackTable
from reidkit.media.photo import to_jpeg
from reidkit.runtime.calibration import measure_calibration
from reidkit.tracking.track import Crop, Track


def get_names(matches):
    return {row: int(match.person) for row, match in matches.items() if match.status == "named"}


def match_closed_tracks(gallery, tracks):
    return match_tracks(gallery, TrackTable.from_tracks(tracks))


def summarize_events(events):
    return [(event.kind, event.track.number, event.match.person) for event in events]


@pytest.mark.parametrize("enrolled", [1, 10, 1000])
@pytest.mark.parametrize(("camera_weight", "camera"), [(0.3, 0), (1.2, 0), (0.3, 1)])
def test_false_match_rate_holds_for_any_gallery_size_and_camera(enrolled, camera_weight, camera):
    site = SyntheticSite(camera_weight)
    present_ids = range(min(enrolled, 10))
    tracks = site.create_table([*present_ids, *range(1000, 3000)])
    names = get_names(match_tracks(site.create_gallery(range(enrolled), camera), tracks))
    assert sum(row >= len(present_ids) for row in names) <= 20
    assert sum(names.get(row) == row for row in present_ids) >= 0.9 * len(present_ids)


def test_a_higher_rate_names_more_strangers():
    site = SyntheticSite()
    gallery, tracks = site.create_gallery(range(5)), site.create_table(range(1000, 3000), interval_s=20)
    low, high = (len(get_names(match_tracks(gallery, tracks, rate))) for rate in (0.01, 0.3))
    assert low < high <= 600


def test_similarity_to_the_whole_gallery_raises_the_false_match_probability():
    site = SyntheticSite(camera_weight=0.7)
    gallery, tracks = site.create_gallery(range(20), camera=1), site.create_table([0, *range(100, 130)])
    template, other_centroid = gallery.centroids[0], gallery.centroids[1:].mean(axis=0)
    toward_others, probabilities = normalize(other_centroid - (other_centroid @ template) * template), []
    for side in (1, -1):  # the cosine with the person is the same
        tracks.vectors[0] = 0.8 * template + 0.6 * side * toward_others
        probabilities.append(match_tracks(gallery, tracks, 0.2)[0].false_match_probability)
    assert probabilities[0] > 10 * probabilities[1]


def test_a_clip_of_one_person_with_a_gallery_of_one():
    site = SyntheticSite()
    gallery = site.create_gallery([7])
    assert get_names(match_tracks(gallery, site.create_table([7]))) == {0: 7}
    assert (
        sum(len(get_names(match_tracks(gallery, site.create_table([person_id])))) for person_id in range(100, 400)) <= 3
    )


def test_recurring_enrolled_people_are_named_without_strangers_in_the_cohort():
    site, person_ids = SyntheticSite(), [0, 0, 0, 1] * 150
    assert get_names(match_tracks(site.create_gallery([0, 1]), site.create_table(person_ids, interval_s=20))) == dict(
        enumerate(person_ids)
    )


def test_someone_enrolled_in_many_outfits_is_named_in_each():
    site, outfits = SyntheticSite(), list(range(8)) * 2
    photos = [Photo(Path(), name, None, 64, 128) for name in ["0"] * len(outfits) + ["50"]]
    gallery = Gallery(photos, site.sample_vectors([*outfits, 50]), site.calibration)
    assert get_names(match_tracks(gallery, site.create_table([*range(8), 99], interval_s=20))) == dict.fromkeys(
        range(8), 0
    )


@pytest.mark.parametrize(("person_ids", "outlier_count"), [([0] * 5 + [1] * 2, 2), ([0] * 9 + [1] * 3, 0), ([0, 1], 0)])
def test_minority_of_unlike_photos_are_outliers(person_ids, outlier_count):
    site = SyntheticSite()
    is_outlier = find_outliers(site.sample_vectors(person_ids), np.zeros(len(person_ids), int), site.calibration)
    assert is_outlier.tolist() == [False] * (len(person_ids) - outlier_count) + [True] * outlier_count


def test_two_wrong_photos_are_outliers_beside_five_partly_duplicate_ones():
    vectors = SyntheticSite().sample_vectors([0, 0, 0, 1, 1])[[0, 0, 1, 1, 2, 3, 4]]
    assert find_outliers(vectors, np.zeros(7, int), SyntheticSite().calibration).tolist() == [False] * 5 + [True] * 2


def test_near_duplicate_photos_share_one_weight():
    site = SyntheticSite()
    good, poor = site.sample_vectors([0, 1])
    gallery = Gallery([Photo(Path(), "0", None, 64, 128)] * 9, np.array([good, *[poor] * 8]), site.calibration)
    assert gallery.centroids[0] == pytest.approx(normalize(good + poor), abs=1e-4)


def test_two_enrolled_who_fit_equally_are_both_left_unsure():
    site = SyntheticSite()
    site.people[1] = site.people[0]
    (match,) = match_closed_tracks(site.create_gallery(range(3)), [site.create_track(1, 0, 0, 5)]).values()
    assert match.status == "unsure" and {match.person, match.runner_up} == {"0", "1"}


def test_narrow_match_is_unsure_beside_a_much_better_dissimilar_track():
    site = SyntheticSite()
    gallery, unrelated = site.create_gallery([0]), site.sample_vectors([99])[0]
    person, others = site.create_track(1, 0, 0, 9), [site.create_track(n, n, 20, 29) for n in range(3, 120)]
    for share in np.linspace(0, 1, 100):
        look_alike = Track(
            2, 20, 29, normalize(unrelated + share * gallery.centroids[0]), 5.0, (), np.zeros((1, 6)), True
        )
        if match_closed_tracks(gallery, [look_alike, *others]).get(2, UNKNOWN).false_match_probability < 0.003:
            break
    assert match_closed_tracks(gallery, [look_alike, *others])[2].status == "named"
    assert match_closed_tracks(gallery, [person, look_alike, *others])[2].status == "unsure"
    gray_person = replace(person, visibility=replace(person.visibility, is_gray=True))
    assert match_closed_tracks(gallery, [gray_person, look_alike, *others])[2].status == "named"


def test_glimpse_does_not_take_the_name_of_a_long_track():
    site = SyntheticSite()
    matches = match_closed_tracks(
        site.create_gallery(range(3)), [site.create_track(1, 0, 4, 4.2, weight=0.6), site.create_track(2, 0, 0, 9)]
    )
    assert (matches[1].status, matches[2].status) == ("unsure", "named")


@settings(derandomize=True, max_examples=40, deadline=None)
@given(st.lists(st.tuples(st.integers(0, 3), st.integers(0, 30), st.integers(0, 15)), max_size=20))
def test_each_track_is_closed_once_and_no_name_is_on_two_at_once(visits):
    site = SyntheticSite()
    sightings, events = SightingTracker(site.create_gallery(range(3))), []
    for number, (person_id, start, length) in enumerate(visits):
        events += sightings.update([site.create_track(number, person_id, start, start + length)])
    closed = [event for event in events if event.kind in ("closed", "ended")]
    assert sorted(event.track.number for event in closed) == list(range(len(visits)))
    for first, second in combinations([event for event in closed if event.match.status == "named"], 2):
        if first.match.person == second.match.person:
            assert first.track.end < second.track.start or second.track.end < first.track.start


def test_the_order_in_which_tracks_are_stored_changes_no_name():
    site = SyntheticSite()
    gallery = site.create_gallery(range(20))
    tracks = [
        site.create_track(row, person_id, row, row + 9)
        for row, person_id in enumerate(site.rng.integers(200, size=1300))
    ]
    names = get_names(match_closed_tracks(gallery, tracks))
    assert len(names) > 100 and names == get_names(match_closed_tracks(gallery, tracks[::-1]))


def test_a_live_sighting_is_opened_once_corrected_and_closed():
    site = SyntheticSite()
    sightings = SightingTracker(site.create_gallery(range(3)))
    assert summarize_events(
        sightings.update([site.create_track(1, 0, 0, 1, False), site.create_track(2, 99, 0, 1, False)])
    ) == [("opened", 1, "0")]
    assert sightings.update([site.create_track(1, 0, 0, 2, False)]) == []
    assert summarize_events(sightings.update([site.create_track(1, 2, 0, 3, False)])) == [
        ("retracted", 1, "0"),
        ("opened", 1, "2"),
    ]
    assert summarize_events(sightings.update([site.create_track(1, 2, 0, 4)])) == [("closed", 1, "2")]
    assert summarize_events(sightings.update([site.create_track(2, 99, 0, 5)])) == [("ended", 2, None)]


def test_live_static_object_is_retracted_and_reopened_if_it_moves():
    site = SyntheticSite()
    sightings = SightingTracker(site.create_gallery([0]))
    crops = (Crop(0, 1, to_jpeg(site.rng.integers(255, size=(16, 8, 3), dtype=np.uint8).repeat(8, 0).repeat(8, 1))),)

    def update_track(end, left=100, closed=False):
        path = np.array([[0, 0, 100, 0, 140, 100], [1, end, left, 0, left + 40, 100.0]])
        return summarize_events(
            sightings.update([replace(site.create_track(1, 0, 0, end, closed), crops=crops * 2, path=path)])
        )

    assert update_track(10) == [("opened", 1, "0")]
    assert (update_track(301), update_track(400), sightings.static_tracks) == ([("retracted", 1, "0")], [], {1})
    assert (update_track(401, left=200), sightings.static_tracks) == ([("opened", 1, "0")], set())
    assert (update_track(500, closed=True), sightings.static_tracks) == (
        [("retracted", 1, "0"), ("ended", 1, None)],
        set(),
    )


def test_a_new_gallery_applies_to_people_who_are_already_in_view():
    site = SyntheticSite()
    sightings = SightingTracker(site.create_gallery([0]))
    sightings.update([site.create_track(1, 0, 0, 1, False), site.create_track(2, 1, 0, 1, False)])
    sightings.gallery = site.create_gallery([1])
    assert summarize_events(sightings.update([])) == [("retracted", 1, "0"), ("opened", 2, "1")]


def test_calibration_measures_within_cameras():
    site, person_ids = SyntheticSite(camera_weight=1), list(range(100)) * 2
    calibration = measure_calibration(
        np.vstack([site.sample_vectors(person_ids, 0), site.sample_vectors(person_ids, 1)]),
        person_ids * 2,
        [0] * 200 + [1] * 200,
    )
    assert calibration["same_camera"] == pytest.approx(1 / 2.16, abs=0.02)
    assert calibration["same_person"] == pytest.approx(2 / 2.16, abs=0.02)
    with pytest.raises(ReidkitError, match="two or more people"):
        measure_calibration(site.sample_vectors([0, 0]), ["a", "a"], [0, 0])


def test_constant_embedder_names_nobody():
    same = normalize(np.ones((8, DIMENSIONS)))
    gallery = Gallery([Photo(Path(), "0", None, 64, 128)], same[:1], measure_calibration(same, range(8), [0] * 8))
    assert (
        get_names(match_closed_tracks(gallery, [Track(n, 0, 1, same[n], 5.0, (), np.zeros((1, 6))) for n in range(8)]))
        == {}
    )


def test_impostor_prior_is_wider_for_half_bodies_and_higher_for_grayscale():
    scorer = Scorer(SyntheticSite().calibration)
    whole, half, gray = (scorer.get_impostor_prior(*form) for form in ((False, 0), (False, 0.5), (True, 0)))
    assert half[1] > whole[1] and gray[0] > whole[0]


def test_scorer_in_the_card_replaces_the_default():
    site = SyntheticSite()
    gallery, tracks = site.create_gallery([0]), site.create_table([0])
    scorer = load_default_coefficients() | {"name": {"intercept": -9.0}}
    assert get_names(match_tracks(gallery, tracks)) == {0: 0}
    assert match_tracks(replace(gallery, calibration=site.calibration | {"scorer": scorer}), tracks) == {}


def test_pooling_does_not_name_a_look_alike():
    site = SyntheticSite()
    site.people[1] = normalize(site.people[0] + 1.25 * site.people[1])
    person_ids = [0, *[1, 2, 3, 4] * 4]
    assert get_names(match_tracks(site.create_gallery([0]), site.create_table(person_ids, interval_s=20))) == {0: 0}
