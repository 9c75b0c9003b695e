"""A rerun reads only what it must, and loses nothing."""

import os
import shutil
import stat
from operator import attrgetter
from unittest.mock import patch

import pytest
from footage import DEMO_GALLERY, write_demo_excerpt

import reidkit
from reidkit.runs.decisions import clear_track, review_track
from reidkit.runs.writer import RunWriter
from reidkit.store.store import Store


def list_sightings(run, video=None):
    get_fields = attrgetter("person", "track", "start_s", "end_s")
    return [get_fields(sighting) for sighting in run.sightings if video in (None, sighting.video)]


@pytest.fixture
def match(tmp_path, gallery, extracted_names):
    def match(sources, **options):
        extracted_names.clear()
        return reidkit.match(sources, gallery, tmp_path / "run", workers=1, **options)

    return match


def test_only_what_has_changed_is_read_again(match, extracted_names, clip):
    first = match(clip.parent, save_tracks=True, save_video=True)
    assert match(clip.parent, save_tracks=True, save_video=True) == first and not extracted_names
    os.utime(clip, (0, 0))
    assert list_sightings(match(clip.parent, save_tracks=False, save_video=False)) == list_sightings(first)
    assert not extracted_names and not list(first.folder.glob("*/*"))
    write_demo_excerpt(clip.with_name("b.mp4"), frame_count=3)
    match(clip.parent)
    assert extracted_names == ["b.mp4"]
    clip.rename(clip.with_name("moved.mp4"))
    assert list_sightings(match(clip.parent), "moved.mp4") == list_sightings(first) and not extracted_names


@pytest.mark.parametrize("keep_unknown", [False, True])
def test_new_gallery_decodes_only_without_keep_unknown(match, extracted_names, clip, gallery, person, keep_unknown):
    (gallery / person).rename(gallery / ".hidden")
    before = match(clip, keep_unknown=keep_unknown)
    (gallery / ".hidden").rename(gallery / "renamed")
    after = match(clip, keep_unknown=keep_unknown, false_match_rate=0.02)
    assert "renamed" in {sighting.person for sighting in after.sightings} and bool(extracted_names) != keep_unknown
    assert {sighting.id for sighting in before.sightings} < {sighting.id for sighting in after.sightings}


@pytest.mark.parametrize("name", ["ch1.mp4", "other.mp4"])
def test_other_directory_cannot_take_over_a_run(match, tmp_path, name):
    monday, tuesday = (
        write_demo_excerpt(tmp_path / "monday/ch1.mp4"),
        write_demo_excerpt(tmp_path / "tuesday" / name, 30, 4),
    )
    first = match(monday.parent)
    with pytest.raises(reidkit.ReidkitError, match=r"holds results for ch1\.mp4"):
        match(tuesday.parent)
    both = match([monday, tuesday])
    assert list(both.sources) == ["monday/ch1.mp4", f"tuesday/{name}"]
    assert list_sightings(both, "monday/ch1.mp4") == list_sightings(first) != []


def test_a_new_recording_under_an_old_name_is_kept_beside_the_first(match, tmp_path):
    first = match(write_demo_excerpt(tmp_path / "card/0001.mp4").parent, save_video=True)
    second = match(write_demo_excerpt(tmp_path / "card/0001.mp4", 30, 25).parent, save_video=True)
    new, old = second.sources.values()
    assert (new.name, new.frame_count, new.has_footage, old.frame_count, old.has_footage) == (
        "0001.mp4",
        25,
        True,
        20,
        False,
    )
    assert old.name.startswith("0001~") and list_sightings(second, old.name) == list_sightings(first) != []
    assert {path.name for path in (second.folder / "annotated").iterdir()} == {new.name, old.name}


@pytest.mark.parametrize("suffix", ["ts", "mkv"])
def test_a_file_that_has_grown_replaces_its_results_and_its_harvest(match, tmp_path, suffix):
    whole = write_demo_excerpt(tmp_path / f"whole.{suffix}", frame_count=30)
    (growing := tmp_path / "card" / whole.name).parent.mkdir()
    growing.write_bytes(whole.read_bytes()[: whole.stat().st_size * 6 // 10])
    first = match(growing.parent)
    reidkit.harvest(growing, tmp_path / "pool")
    shutil.copy(whole, growing)
    second = match(growing.parent)
    assert [source.frame_count for source in second.sources.values()] == [30]
    assert {sighting.id for sighting in first.sightings} & {sighting.id for sighting in second.sightings}
    reidkit.harvest(growing, tmp_path / "pool")
    assert len(list(tmp_path.glob("pool/*/*.jpg"))) == reidkit.harvest(whole, tmp_path / "fresh").crops


def test_results_of_missing_footage_stay_until_pruned(match, extracted_names, videos, tmp_path):
    first = match(directory := shutil.copytree(videos, tmp_path / "videos"))
    (directory / "door").rename(tmp_path / "unmounted")
    second = match(directory)
    assert list_sightings(second) == list_sightings(first) and "2 videos with no footage" in second.report.read_text(
        "utf-8"
    )
    assert [source.has_footage for source in second.sources.values()] == [True, True, False, False]
    (tmp_path / "unmounted").rename(directory / "door")
    assert match(directory) == first and not extracted_names
    shutil.rmtree(directory / "door")
    assert list(match(directory, prune=True).sources) == ["a.mp4", "b.mkv"]


@pytest.mark.parametrize(
    "step", ["ingest.extraction.ExtractionJob.execute", "store.tracks.Tracks.put", "store.names.Names.get_matches"]
)
def test_an_interrupted_rerun_keeps_the_old_results(match, clip, gallery, person, step):
    first = match(clip)
    table = (first.folder / "sightings.csv").read_bytes()
    (gallery / person).rename(gallery / ".hidden")
    with patch(f"reidkit.{step}", side_effect=KeyboardInterrupt), pytest.raises(KeyboardInterrupt):
        match(clip)
    with Store(first.folder) as store:
        assert set(first.sightings) <= set(store.sightings.list_named())
    assert (first.folder / "sightings.csv").read_bytes() == table
    assert person not in {sighting.person for sighting in match(clip).sightings}


def test_a_file_that_can_no_longer_be_read_keeps_its_results(match, clip):
    first = match(clip)
    clip.write_bytes(b"damaged")
    second = match(clip)
    assert list_sightings(second) == list_sightings(first) and "a.mp4" in second.failures


def test_new_runs_and_harvests_have_private_permissions(match, clip, tmp_path):
    for directory in (match(clip).folder, reidkit.harvest(clip, tmp_path / "pool").folder):
        assert stat.S_IMODE(directory.stat().st_mode) == 0o700


@pytest.mark.parametrize("keep_unknown", [False, True])
def test_reviews_survive_a_new_gallery_and_a_new_model(match, clip, gallery, person, other_embedder, keep_unknown):
    run = match(clip, keep_unknown=keep_unknown)
    rejected = next(sighting for sighting in run.sightings if sighting.person == person)
    confirmed = next(sighting for sighting in run.sightings if sighting.person != person)
    reidkit.review(run.folder, rejected.reference, not_=person)
    reidkit.review(run.folder, confirmed.reference, is_="a visitor")
    shutil.copytree(DEMO_GALLERY / confirmed.person, gallery / "twin")
    rerun = match(clip, keep_unknown=keep_unknown, model=other_embedder)
    names = {sighting.id: sighting.person for sighting in rerun.sightings + rerun.unsure}
    assert names.get(rejected.id) != person and names[confirmed.id] == "a visitor"
    assert "confirmed" in (run.folder / "sightings.csv").read_text() and "rejected" in rerun.report.read_text("utf-8")
    assert reidkit.review(run.folder, rejected.reference, clear=True).person == person


@pytest.mark.parametrize("keep_unknown", [False, True])
def test_decisions_made_during_a_rerun_are_not_reverted(match, clip, monkeypatch, keep_unknown):
    run = match(clip, keep_unknown=keep_unknown)
    changed, cleared = run.sightings[:2]
    for sighting in (changed, cleared):
        reidkit.review(run.folder, sighting.reference, is_=f"old name {sighting.id}")
    match_tracks = RunWriter._match

    def match_and_review(writer, *arguments):
        matches = match_tracks(writer, *arguments)
        with Store(run.folder) as store:
            review_track(store, changed.id, "new name", True)
            clear_track(store, cleared.id)
        return matches

    monkeypatch.setattr(RunWriter, "_match", match_and_review)
    confirmed = {
        sighting.id: sighting.person for sighting in match(clip, min_height=50).sightings if sighting.confirmed
    }
    assert confirmed == {changed.id: "new name"}


@pytest.mark.parametrize("keep_unknown", [False, True])
def test_erased_track_does_not_return_when_its_file_is_read_again(match, extracted_names, clip, keep_unknown):
    run = match(clip, keep_unknown=keep_unknown, save_tracks=True)
    erased = run.sightings[0]
    reidkit.erase(run.folder, track=erased.reference)
    rerun = match(clip.rename(clip.with_name("moved.mp4")), false_match_rate=0.011, fps=10)
    with Store(run.folder) as store:
        numbers = {sighting.track for sighting in store.sightings.iterate_all()}
    assert extracted_names and numbers == set(range(1, rerun.sources["moved.mp4"].track_count + 1)) - {erased.track}


def test_rerun_without_changes_does_not_group_cameras_again(match, clip, monkeypatch):
    write_demo_excerpt(clip.with_name("b.mp4"), frame_count=3)
    first = match(clip.parent)
    monkeypatch.setattr("reidkit.runs.cameras.group_cameras", None)
    assert match(clip.parent) == first
