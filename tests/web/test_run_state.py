"""The app while other processes change the run: settings, renames, erasures and expiry."""

import csv
import io
import zipfile
from dataclasses import replace

import pytest
from live_rig import wait_until
from web.helpers import PERSON, PHOTO, find_two_camera_journey, list_files_containing, read_reviews, read_tracks

import reidkit
from reidkit.errors import ReidkitError
from reidkit.files import compute_sha256
from reidkit.store.store import Store


def create_pack(app, query=None, **body):
    pack = app.post("/api/packs", params=query, json=body).json()["pack"]
    return wait_until(lambda: (job := app.get(f"/api/packs/{pack}").json())["done"] and job)


def read_csv(content):
    return list(csv.DictReader(io.StringIO(content)))


def test_an_enrolment_uses_the_false_match_rate_that_is_stored_now(app, run, original):
    rate = sorted(sighting.chance for sighting in original.sightings)[0] / 1e6
    with Store(run) as store, store.transaction():
        store.put_settings(false_match_rate=rate)
    upload = app.post("/api/uploads", content=next(PHOTO.parents[1].glob("long-coat/*")).read_bytes()).json()["upload"]
    assert app.post("/api/gallery", json={"name": "guest", "upload": upload}).is_success
    wait_until(lambda: all(float(row["chance"]) <= rate for row in read_csv((run / "sightings.csv").read_text())))


def test_the_gallery_and_the_model_follow_the_stored_settings(app, run, other_embedder, tmp_path):
    assert len(app.get("/api/gallery").json()) > 1
    (tmp_path / "other/guest").mkdir(parents=True)
    (tmp_path / "other/guest/1.jpg").write_bytes(PHOTO.read_bytes())
    with Store(run) as store, store.transaction():
        fingerprint = store.get_settings().model_fingerprint
        store.put_settings(gallery=str(tmp_path / "other"), model=str(other_embedder), model_fingerprint="changed")
    assert [person["name"] for person in app.get("/api/gallery").json()] == ["guest"]
    assert app.get("/api/search?track=1").is_success
    with Store(run) as store:
        other_fingerprint = compute_sha256(other_embedder)
        assert other_fingerprint != fingerprint and not store.vectors.list_missing(other_fingerprint)


def test_a_device_that_does_not_work_is_an_error_at_startup(run, monkeypatch):
    monkeypatch.setattr("reidkit.runtime.nvidia.find_gpu", lambda: None)
    with pytest.raises(ReidkitError, match="cuda"):
        reidkit.serve(run, port=0, device="cuda", on_ready=pytest.fail)


@pytest.mark.parametrize("change", ["rename", "erase"])
def test_no_edit_from_an_old_revision_restores_a_name(app, run, gallery, change):
    query = {"revision": app.get("/api/status").json()["revision"]}
    track = next(sighting.id for sighting in read_tracks(run).values() if sighting.person != PERSON)
    if change == "rename":
        reidkit.gallery_rename(gallery, PERSON, "renamed", run)
    else:
        reidkit.gallery_remove(gallery, PERSON, run)
    upload = app.post("/api/uploads", content=PHOTO.read_bytes()).json()["upload"]
    for method, path, body in [
        ("PUT", f"/api/tracks/{track}/review", {"person": PERSON, "verdict": "confirmed"}),
        ("POST", "/api/reviews", {"person": PERSON.upper(), "confirmed": [track]}),
        ("POST", "/api/gallery", {"name": PERSON, "track": track}),
        ("POST", "/api/gallery", {"name": PERSON, "upload": upload}),
        ("POST", "/api/gallery/rename", {"name": "long-coat", "new_name": PERSON}),
    ]:
        assert app.request(method, path, params=query, json=body).json().get("code") == "stale", (path, body)
    assert not read_reviews(run) and not (gallery / PERSON).exists()
    assert change == "rename" or not list_files_containing(run, PERSON)


@pytest.mark.parametrize("subject", ["person", "identity"])
def test_an_erasure_is_refused_once_its_preview_is_outdated(app, run, original, subject):
    journey = find_two_camera_journey(original)
    outsider = next(
        sighting
        for sighting in read_tracks(run).values()
        if sighting.identity != journey.identity and sighting.person != PERSON
    )
    if subject == "person":
        preview_path, erase_path, query = "/api/gallery/erasure", "/api/gallery", {"name": PERSON}
        edit = "PUT", f"/api/tracks/{outsider.id}/review", {"person": PERSON, "verdict": "confirmed"}
    else:
        erase_path, query = f"/api/identities/{journey.identity}", {}
        preview_path = f"{erase_path}/erasure"
        edit = "POST", f"{erase_path}/merge", {"other": outsider.identity, "allow_overlap": True}
    outdated, track_ids = app.get(preview_path, params=query).json(), read_tracks(run).keys()
    assert app.request(*edit[:2], json=edit[2]).is_success
    assert app.delete(erase_path, params=query | {"digest": outdated["digest"]}).status_code == 409
    assert read_tracks(run).keys() == track_ids

    preview = app.get(preview_path, params=query).json()
    assert app.delete(erase_path, params=query | {"digest": preview["digest"]}).is_success
    assert len(track_ids - read_tracks(run).keys()) == preview["tracks"] > outdated["tracks"]


def test_packs_and_uploads_do_not_survive_an_erasure_by_another_process(app, run, gallery):
    finished = create_pack(app, person=PERSON)["pack"]
    upload = app.post("/api/uploads", content=PHOTO.read_bytes()).json()["upload"]
    assert app.get(f"/packs/{finished}.zip").is_success and list(run.rglob("*.zip"))
    unfinished = app.post("/api/packs", json={"person": PERSON}).json()["pack"]
    reidkit.gallery_remove(gallery, PERSON, run)
    for path in (f"/packs/{finished}.zip", f"/packs/{unfinished}.zip", f"/uploads/{upload}.jpg"):
        assert app.get(path).status_code == 404
    wait_until(lambda: not list(run.rglob("*.zip")), "the unfinished pack to be discarded")


def test_downloads_follow_the_filter_and_a_pack_reports_what_it_omits(app, run, original):
    journey = find_two_camera_journey(original)
    for table in ("sightings", "tracks"):
        assert {row["camera"] for row in read_csv(app.get(f"/{table}.csv?camera=yard").text)} == {"yard"}
    for table in ("sightings", "tracks", "identities"):
        assert app.get(f"/{table}.csv").content == (run / f"{table}.csv").read_bytes()
    job = create_pack(app, {"camera": "yard"}, identity=journey.identity)
    with zipfile.ZipFile(io.BytesIO(app.get(f"/packs/{job['pack']}.zip").content)) as pack:
        assert {row["camera"] for row in read_csv(pack.read("sightings.csv").decode())} == {"yard"}

    with Store(run) as store, store.transaction():
        store.sources.put(replace(store.sources.find_by_name("door.mp4"), path=run / "moved.mp4"))
    job = create_pack(app, identity=journey.identity)
    assert job["missing"].keys() == {sighting.reference for sighting in journey.cameras["door"]}


def test_a_stopped_live_run_expires_at_startup_and_while_it_is_served(start_app, add_live_sighting, tmp_path):
    for age_s in (100, 0):
        add_live_sighting(tmp_path / "live", age_s, keep_days=3 / 86_400)
    app = start_app(tmp_path / "live")
    assert "camera-100" not in app.get("/api/review").text
    wait_until(lambda: not app.get("/api/review").json()["total"], "the second sighting to expire")
