"""A person keeps their id, their reviews and their name, whatever happens to the gallery's directories."""

import shutil

import pytest

import reidkit
from reidkit.errors import UsageError
from reidkit.gallery.layout import list_gallery
from reidkit.gallery.loading import open_gallery
from reidkit.runs.refresh import refresh_run
from reidkit.runtime.models import open_model
from reidkit.store.store import Store

NAME = "brown-jacket"


@pytest.fixture
def run_directory(reference, tmp_path):
    """One track of `NAME` is rejected."""
    directory = shutil.copytree(reference.folder, tmp_path / "run")
    sighting = next(sighting for sighting in reference.sightings if sighting.person == NAME)
    reidkit.review(directory, sighting.reference, not_=NAME)
    return directory


@pytest.fixture(scope="module")
def models():
    return open_model(None, "embedder", "cpu"), open_model(None, "detector", "cpu")


def list_names(gallery):
    return sorted(set(list_gallery(gallery).photos.values()))


def list_reviewed_names(run_directory):
    with Store(run_directory) as store:
        return [review.person for review in store.reviews.list_all()]


def test_reviews_follow_a_directory_that_the_user_renames(run_directory, gallery, models):
    (gallery / NAME).rename(gallery / "courier")
    with Store(run_directory) as store:
        run = refresh_run(store, models[0], open_gallery(gallery, *models))
    assert list_reviewed_names(run_directory) == ["courier"] and NAME not in run.people


def test_erasure_finds_a_person_who_was_renamed_without_the_run(run_directory, gallery):
    reidkit.gallery_rename(gallery, NAME, "courier")
    assert reidkit.gallery_remove(gallery, "courier", run_directory).tracks
    assert NAME.encode() not in (run_directory / "results.sqlite").read_bytes()


@pytest.mark.parametrize("edit", ["rename", "erase"])
def test_a_gallery_that_was_loaded_earlier_does_not_restore_a_name(run_directory, gallery, models, edit):
    loaded = open_gallery(gallery, *models)
    if edit == "rename":
        reidkit.gallery_rename(gallery, NAME, "courier", run_directory)
    else:
        reidkit.gallery_remove(gallery, NAME, run_directory)
    with Store(run_directory) as store:
        store.put_settings(false_match_rate=0.02)
        refresh_run(store, models[0], loaded)
        assert not store.names.find_id(NAME)


def test_a_refresh_uses_the_rate_that_is_stored_now(run_directory, gallery, models):
    with Store(run_directory) as store, Store(run_directory) as other_connection:
        other_connection.put_settings(false_match_rate=1e-12)
        assert not refresh_run(store, models[0], open_gallery(gallery, *models)).sightings


def test_a_rename_is_undone_in_the_gallery_and_the_run(run_directory, gallery):
    names = list_names(gallery)
    for old_name, new_name in [(NAME, "courier"), ("COURIER", "Courier")]:
        reidkit.gallery_rename(gallery, old_name, new_name, run_directory)
        reidkit.gallery_rename(gallery, old_name, new_name, run_directory)
    assert list_reviewed_names(run_directory) == ["Courier"] and "Courier" in list_names(gallery)
    with pytest.raises(UsageError, match="renamed again later"):
        reidkit.undo(run_directory, reidkit.list_decisions(run_directory)[-2].id)
    assert [reidkit.undo(run_directory).previous_name for _ in range(2)] == ["courier", NAME]
    assert list_reviewed_names(run_directory) == [NAME] and list_names(gallery) == names


def test_a_rename_never_merges_two_people(run_directory, gallery):
    reidkit.review(run_directory, "a.mp4#1", is_="Visitor")
    for new_name, message in [("LONG-COAT", "in the gallery already"), ("visitor", "somebody else")]:
        with pytest.raises(UsageError, match=message):
            reidkit.gallery_rename(gallery, NAME, new_name, run_directory)
    assert NAME in list_names(gallery)


def test_names_that_differ_in_letter_case_are_one_person(gallery):
    names = list_names(gallery)
    reidkit.gallery_add(gallery, NAME.upper(), next((gallery / "long-coat").iterdir()))
    assert list_names(gallery) == names
    shutil.copytree(gallery / NAME, gallery / NAME.title(), dirs_exist_ok=True)
    reidkit.gallery_rename(gallery, NAME, "courier")
    assert list_names(gallery) == sorted({*names, "courier"} - {NAME})


@pytest.mark.parametrize("edit", ["rename", "erase"])
def test_the_last_member_of_a_group_keeps_their_name(gallery, tmp_path, edit):
    people = tmp_path / "people"
    for name in ("alice", "bob"):
        shutil.copytree(gallery / NAME, people / "staff" / name)
    reidkit.gallery_rename(people, "staff/bob", "bob") if edit == "rename" else reidkit.gallery_remove(
        people, "staff/bob"
    )
    assert list_names(people)[-1] == "staff/alice"
    reidkit.gallery_rename(people, "staff/alice", "staff/alicia")
    assert reidkit.gallery_remove(people, "staff/alicia").photos and not (people / "staff").exists()
