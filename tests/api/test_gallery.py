import base64
import os
import re
import shutil
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pytest
from footage import DEMO_CLIP, DEMO_GALLERY
from PIL import Image

import reidkit
from reidkit.errors import UsageError
from reidkit.files import compute_sha256
from reidkit.matching.matcher import Match
from reidkit.media.video import Video
from reidkit.store.store import Store


def test_adding_photos_and_listing(cli, tmp_path):
    Image.fromarray(next(iter(Video(DEMO_CLIP))).to_rgb()).save("street.jpg")
    for _ in range(2):
        result = cli("gallery", "add", "[b]Zoë", DEMO_GALLERY / "long-coat", "street.jpg", "--gallery", "people")
        assert result.exit_code == 1 and "street.jpg: it shows several people" in result.stderr
    assert reidkit.gallery_list("people").photos == {"[b]Zoë": 4}
    assert "[b]Zoë" in cli("gallery", "list", "--gallery", "people").stdout


def test_a_track_that_is_enrolled_is_found(reference, tmp_path):
    sighting = reference.sightings[0]
    reidkit.gallery_add(
        tmp_path / "people", "visitor", run=reference.folder, video=sighting.video, track=sighting.track
    )
    search_run = reidkit.search(reference.folder, tmp_path / "people", tmp_path / "found")
    assert (sighting.video, sighting.track) in {(other.video, other.track) for other in search_run.sightings}
    with pytest.raises(UsageError, match="--video"):
        reidkit.gallery_add(tmp_path / "people", "visitor", run=reference.folder, track=sighting.track)


@pytest.mark.parametrize("name", ["", ".", "..", "../other", "a/b", ".hidden", "a\n"])
def test_a_name_is_never_a_path(gallery, name):
    paths = set(gallery.parent.rglob("*"))
    with pytest.raises(UsageError):
        reidkit.gallery_add(gallery, name, DEMO_GALLERY / "long-coat")
    with pytest.raises(UsageError):
        reidkit.gallery_remove(gallery, name)
    assert set(gallery.parent.rglob("*")) == paths


def test_removing_erases_every_trace(cli, clip, gallery, person, tmp_path, monkeypatch):
    monkeypatch.setenv("REIDKIT_CACHE", str(tmp_path / "cache"))
    (gallery / person / "broken.jpg").touch()
    run = reidkit.match(clip, gallery, "run", save_video=True, save_tracks=True)
    sighting = next(sighting for sighting in run.sightings if sighting.person == person)
    with Store(run.folder) as store:
        jpegs = [crop.jpeg for crop in store.tracks.get_crops(sighting.id)] + store.names.get_photos(sighting.person)
        vector = store.tracks.get(sighting.id, store.get_settings().model_fingerprint).vector
    traces = [person.encode(), vector.astype("<f2").tobytes()[:64]]
    traces += [part[-264:-200] for jpeg in jpegs for part in (jpeg, base64.b64encode(jpeg))]
    traces += [np.array(compute_sha256(photo)).tobytes() for photo in (gallery / person).iterdir()]

    def find_traces():
        content = b"".join(path.read_bytes() for path in tmp_path.rglob("*") if path.is_file())
        return [trace for trace in traces if trace in content]

    assert len(find_traces()) > len(traces) / 2
    assert cli("gallery", "remove", person, "run", "--gallery", gallery).exit_code == 0
    assert not find_traces() and not (gallery / person).exists() and not (run.folder / "annotated").exists()
    assert sighting.track not in np.loadtxt(run.folder / "tracks/a.mp4.txt", delimiter=",")[:, 1]
    assert run.report.exists()


@pytest.mark.parametrize("unsure", [False, True])
def test_removing_removes_only_the_name_from_unsure_tracks_unless_asked(cli, clip, gallery, unsure):
    run = reidkit.match(clip, gallery, "run", keep_unknown=True, save_video=True)
    absent_name = next(name for name in run.people if name not in {sighting.person for sighting in run.sightings})
    with Store(run.folder) as store, store.transaction():
        track_ids = store.tracks.list_ids(source := run.sources["a.mp4"])
        store.names.put_matches(source, dict.fromkeys(track_ids[:2], Match("unsure", absent_name, 0.5, 0.05)))
    result = cli("gallery", "remove", absent_name, "run", "--gallery", gallery, *["--unsure"] * unsure)
    with Store(run.folder) as store:
        assert store.tracks.list_ids(source) == track_ids[2 * unsure :] and not store.sightings.list_named()
    assert unsure or ("2 unsure" in result.stdout and "--unsure" in result.stdout)
    assert (run.folder / "annotated/a.mp4").exists() != unsure


@pytest.mark.parametrize(
    "step",
    ["runs.gallery_files.erase_cached_vectors", "runs.erasure.delete_cached_files", "runs.journal.write_outputs"],
)
def test_an_interrupted_removal_is_finished_by_the_same_command(clip, gallery, person, tmp_path, step):
    run = reidkit.match(clip, gallery, tmp_path / "run")
    with patch(f"reidkit.{step}", side_effect=KeyboardInterrupt), pytest.raises(KeyboardInterrupt):
        reidkit.gallery_remove(gallery, person, run.folder)
    reidkit.gallery_remove(gallery, person, run.folder)
    assert run.report.exists() and (run.folder / "sightings.csv").exists() and not (gallery / person).exists()
    assert not [path for path in run.folder.glob("*.*") if person.encode() in path.read_bytes()]


def test_people_in_group_directories_and_with_latin_1_names_are_kept_apart(tmp_path):
    gallery, sources = tmp_path / "people", sorted(DEMO_GALLERY.iterdir())
    for name, source in zip([b"staff/alice", b"staff/bob", b"Jos\xe9", b"Jos\xe8"], sources, strict=False):
        shutil.copytree(source, gallery / os.fsdecode(name))
    (gallery / "staff/bob/up").symlink_to(gallery)
    photos = reidkit.gallery_list(gallery).photos
    assert len(photos) == 4 and set(photos.values()) == {4} and "staff/alice" in photos
    for name in photos:
        assert reidkit.gallery_remove(gallery, name).photos == 4
    assert not list(gallery.rglob("*.jpg"))


def test_a_point_selects_one_of_several_people(cli):
    Image.fromarray(next(iter(Video(DEMO_CLIP))).to_rgb()).save("street.jpg")
    message = cli("gallery", "add", "one", "street.jpg", "--gallery", "people").stderr
    x, y = re.search(r"--point (\d+),(\d+)", message).groups()
    assert cli("gallery", "add", "one", "street.jpg", "--gallery", "people", "--point", f"{x},{y}").exit_code == 0
    (photo,) = Path("people/one").iterdir()
    with Image.open(photo) as crop:
        assert crop.width < crop.height < 150


def test_renaming_applies_to_sightings_and_reviews(clip, gallery, person, tmp_path):
    run = reidkit.match(clip, gallery, tmp_path / "run")
    sighting = next(sighting for sighting in run.sightings if sighting.person == person)
    reidkit.review(run.folder, sighting.reference, is_=person)
    reidkit.gallery_rename(gallery, person, "Zoë", run.folder)
    rerun = reidkit.match(clip, gallery, run.folder)
    assert [(other.id, other.confirmed) for other in rerun.sightings if other.person == "Zoë"] == [(sighting.id, True)]
    assert person not in rerun.people
