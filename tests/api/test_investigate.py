"""index, search --like, review, pack and erase."""

import csv
import hashlib
import io
import json
import re
import shutil
import zipfile
from itertools import combinations
from pathlib import Path

import av
import pytest
from footage import DEMO_GALLERY, write_demo_excerpt

import reidkit
from reidkit.runs.ranking import build_track_query
from reidkit.runtime.models import open_model
from reidkit.store.store import Store


@pytest.fixture
def run(reference, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return shutil.copytree(reference.folder, tmp_path / "run")


def read_csv(path):
    return list(csv.DictReader(path.read_text("utf-8-sig").splitlines()))


def search_like(cli, query, *options):
    return json.loads(cli("search", "run", "--like", query, "--json", *options).stdout)


def test_identities_keep_their_ids_when_footage_is_added(cli, tmp_path, extracted_names):
    write_demo_excerpt(tmp_path / "monday/a.mp4", 0, 25)
    write_demo_excerpt(tmp_path / "tuesday/a.mp4", 32, 25)
    assert "erase" in cli("index", "monday", "--out", "run").output
    before = read_csv(tmp_path / "run/tracks.csv")
    assert cli("index", "tuesday", "--out", "run").exit_code == 0 and len(extracted_names) == 2
    after, identities = read_csv(tmp_path / "run/tracks.csv"), read_csv(tmp_path / "run/identities.csv")
    assert all(old["identity"] in ("", new["identity"]) for old, new in zip(before, after, strict=False))
    assert {row["identity"] for row in identities} == {row["identity"] for row in after} - {""}
    assert len(before) <= len(identities) <= len(after) - 3
    for first, other in combinations(after, 2):
        if first["identity"] and (first["video"], first["identity"]) == (other["video"], other["identity"]):
            assert max(float(row["start_s"]) for row in (first, other)) > min(
                float(row["end_s"]) for row in (first, other)
            )


def test_a_photo_a_track_and_a_moment_find_the_same_person(cli, run, reference):
    expected = {
        (sighting.video, sighting.track) for sighting in reference.sightings if sighting.person == "brown-jacket"
    }
    results = search_like(cli, next(DEMO_GALLERY.glob("brown-jacket/*")), "--top", 9)
    assert len(results) == 9 and [row["score"] for row in results] == sorted(
        (row["score"] for row in results), reverse=True
    )
    assert (
        {(row["video"], row["track"]) for row in results[: len(expected)]} == expected
        and results[0]["likely"]
        and not results[-1]["likely"]
    )
    number = next(track for video, track in expected if video == "a.mp4")
    by_track = search_like(cli, f"a.mp4#{number}")
    assert {(row["video"], row["track"]) for row in by_track[: len(expected)]} == expected

    ambiguous = cli("search", "run", "--like", "a.mp4@0:01")
    point = re.search(rf"--point (\S+) \(track {number}\)", ambiguous.stderr)[1]
    assert ambiguous.exit_code == 2 and search_like(cli, "a.mp4@1", "--point", point) == by_track
    assert all(row["end_s"] >= 1.4 for row in search_like(cli, f"a.mp4#{number}", "--after", 1.4))
    assert "no camera is called" in cli("search", "run", "--like", "a.mp4#1", "--camera", "attic").stderr


def test_reviews_constrain_the_ranking_and_the_identities(cli, run, reference):
    first, second = [sighting for sighting in reference.sightings if sighting.person == "brown-jacket"][:2]
    other = next(
        sighting
        for sighting in reference.sightings
        if sighting.person != first.person and sighting.video != first.video
    )
    for sighting, verdict in ((first, "--is"), (second, "--not"), (other, "--is")):
        assert cli("review", "run", sighting.reference, verdict, "brown-jacket").exit_code == 0
    ranked_ids = [row["id"] for row in search_like(cli, first.reference)]
    assert set(ranked_ids[:2]) == {first.id, other.id} and second.id not in ranked_ids
    with Store(run) as store:
        identities = store.identities.get_all()
    assert identities[first.id] == identities[other.id] != identities[second.id]


def test_a_confirmed_track_refines_a_search_on_gray_cameras_too(run, reference):
    first, second = [sighting for sighting in reference.sightings if sighting.person == "brown-jacket"][:2]
    embedder = open_model(None, "embedder", "cpu")
    with Store(run) as store:
        query = build_track_query(store, first, embedder)
        refined_query, other = (
            query.add_feedback(store, embedder, [second.id]),
            build_track_query(store, second, embedder),
        )
    assert refined_query.gray_vectors[len(query.gray_vectors) :] == pytest.approx(other.gray_vectors[:1], abs=1e-4)


@pytest.mark.parametrize("blur", [False, True])
def test_a_pack_holds_one_persons_evidence_and_nothing_else(videos, tmp_path, blur):
    run = reidkit.match(
        shutil.copytree(videos, tmp_path / "in"), DEMO_GALLERY, tmp_path / "run", keep_unknown=True, workers=1
    )
    missing, rejected, *other_sightings = [sighting for sighting in run.sightings if sighting.person == "brown-jacket"]
    (tmp_path / "in" / missing.video).unlink()
    reidkit.review(run.folder, rejected.reference, not_="brown-jacket")
    reidkit.pack(run.folder, tmp_path / "a.zip", person="brown-jacket", blur_others=blur)
    with zipfile.ZipFile(tmp_path / "a.zip") as pack:
        files = {name: pack.read(name) for name in pack.namelist()}
    clips, pack_bytes = [name for name in files if name.endswith(".mp4")], b"".join(files.values())
    assert (
        len(clips) == len(other_sightings) > 0
        and missing.video.encode() in pack_bytes
        and rejected.video.encode() not in pack_bytes
    )
    with av.open(io.BytesIO(files[clips[0]])) as clip:
        assert clip.streams.video[0].codec_context.name == "h264"
    hashed = [content for name, content in files.items() if "SHA256" not in name.upper()]
    hashed += [(videos / sighting.video).read_bytes() for sighting in (missing, *other_sightings)]
    assert all(hashlib.sha256(content).hexdigest().encode() in pack_bytes for content in hashed)
    assert str(tmp_path).encode() not in pack_bytes and b"leather-jacket" not in pack_bytes


def test_an_identity_is_erased_like_a_person(cli, run, reference):
    journey = max(reference.identities, key=lambda journey: len(journey.sightings))
    with Store(run) as store:
        crops = [crop.jpeg[-200:] for sighting in journey.sightings for crop in store.tracks.get_crops(sighting.id)]
    assert cli("erase", "run", "--identity", journey.identity).exit_code == 0
    assert not any(crop in Path("run/results.sqlite").read_bytes() for crop in crops)
    remaining_identities = {int(row["identity"]) for row in read_csv(run / "identities.csv")}
    assert remaining_identities == {other.identity for other in reference.identities} - {journey.identity}
