"""The gallery, people and identities, in a browser."""

import re
import zipfile
from dataclasses import replace
from datetime import datetime, timedelta, timezone
from urllib.parse import urljoin

from footage import DEMO_CLIP
from PIL import Image
from playwright.sync_api import expect
from web.helpers import PERSON, find_concurrent_tracks, find_two_camera_journey, read_reviews, read_tracks

import reidkit
from reidkit.media.video import Video
from reidkit.store.store import Store


def test_enrolling_one_of_several_renaming_and_erasing(app, gallery, open_page, tmp_path):
    Image.fromarray(next(iter(Video(DEMO_CLIP))).to_rgb()).save(tmp_path / "street.jpg")
    page, name = open_page(app, "/gallery"), '<img src=x onerror=alert(1)>"'
    page.set_input_files("input[type=file]", tmp_path / "street.jpg")
    page.locator("label.box").nth(1).click()
    page.get_by_label("Name").fill("visitor")
    page.get_by_role("button", name="Enrol").click()
    card = page.locator(".panels > section", has_text="visitor")
    card.get_by_text("Rename…").click()
    card.get_by_label("New name").fill(name)
    page.keyboard.press("Enter")
    page.locator(".panels > section", has=page.get_by_role("link", name=name)).get_by_text("Erase…").click()
    expect(page.get_by_text("1 gallery photo and")).to_be_visible()
    assert (gallery / name).is_dir()
    page.get_by_role("button", name="Erase for good").click()
    expect(page.get_by_role("status")).to_have_text("Erased.")
    assert not (gallery / name).exists()


def test_one_photo_is_removed_and_restored_but_not_after_an_erasure(app, run, gallery, open_page):
    def read_photos():
        return {path.name: path.read_bytes() for path in gallery.glob(f"{PERSON}/*")}

    page, photos = open_page(app, f"/gallery/photos?name={PERSON}"), read_photos()
    file_name = page.locator(".tile small").nth(1).inner_text()
    page.get_by_role("button", name="Remove").nth(1).click()
    expect(page.get_by_role("status")).to_have_text("Removed.")
    assert read_photos().keys() == photos.keys() - {file_name}
    page.get_by_role("button", name="Undo").click()
    expect(page.get_by_role("status")).to_have_text("Undone.")
    assert read_photos() == photos

    keys = [photo["key"] for photo in app.get("/api/gallery/photos", params={"name": PERSON}).json()]
    *removals, refusal = [app.delete("/api/gallery/photos", params={"name": PERSON, "key": key}).json() for key in keys]
    assert "only photo" in refusal["detail"] and len(read_photos()) == 1
    reidkit.gallery_remove(gallery, PERSON, run)
    (gallery / PERSON).mkdir()
    assert app.post(f"/api/gallery/removals/{removals[0]['removal']}/undo").status_code == 404 and not read_photos()


def test_an_erase_page_left_open_deletes_nothing_that_it_did_not_show(app, run, open_page):
    page, tracks = open_page(app, f"/gallery/erase?name={PERSON}"), read_tracks(run)
    stranger = next(sighting for sighting in tracks.values() if sighting.person != PERSON)
    reidkit.review(run, stranger.reference, is_=PERSON)
    page.get_by_role("button", name="Erase for good").click()
    page.get_by_role("button", name="Reload").click()
    expect(page.locator(".crop-grid").first.locator("img")).to_have_count(
        preview_count := sum(track.person == PERSON and track.status == "named" for track in read_tracks(run).values())
    )
    assert read_tracks(run).keys() == tracks.keys()
    page.get_by_role("button", name="Erase for good").click()
    expect(page.get_by_role("status")).to_have_text("Erased.")
    assert len(read_tracks(run)) == len(tracks) - preview_count


def test_taking_a_track_out_merging_it_back_and_packing(app, run, original, open_page):
    journey = find_two_camera_journey(original)
    page = open_page(app, f"/identities/{journey.identity}")
    page.get_by_role("button", name="Not this person").last.click()
    expect(page.get_by_role("status")).to_contain_text("identity of its own")
    other = read_tracks(run)[journey.sightings[-1].id].identity
    page.get_by_text("Merge…").click()
    page.get_by_label("Or merge identity number").fill(str(other))
    page.keyboard.press("Enter")
    expect(page.get_by_role("button", name="Not this person")).to_have_count(len(journey.sightings))

    page.get_by_label("Camera").select_option("yard")
    page.get_by_role("button", name="Filter").click()
    expect(page).to_have_url(re.compile("camera=yard"))
    with page.expect_download(timeout=90_000) as download:
        page.get_by_role("button", name="Evidence pack").click()
    with zipfile.ZipFile(download.value.path()) as pack:
        assert sum(name.endswith(".mp4") for name in pack.namelist()) == len(journey.cameras["yard"])
    expect(page.locator("#pack-result")).to_contain_text(f"{len(journey.cameras['yard'])} sighting(s)")


def test_a_pack_lists_the_tracks_and_the_clips_that_it_omits(run, original, start_app, open_page):
    journey = find_two_camera_journey(original)
    rejected, *others = journey.sightings
    for sighting, verdict in ((others[0], {"is_": "guest"}), (rejected, {"not_": "guest"})):
        reidkit.review(run, sighting.reference, **verdict)
    with Store(run) as store, store.transaction():
        store.identities.put({rejected.id: (identity := store.sightings.get(others[0].id).identity)})
        for source in store.sources.list_all():
            store.sources.put(replace(source, path=run / "moved.mp4"))
    page = open_page(start_app(run), f"/identities/{identity}")
    with page.expect_download():
        page.get_by_role("button", name="Evidence pack").click()
    expect(page.locator("#pack-result")).to_contain_text("1 rejected track(s) are not in the pack")
    expect(page.locator("#pack-result")).to_contain_text(f"{others[0].reference} has no clip: its footage has gone")


def test_an_error_page_shows_no_path_and_no_command(app, open_page, tmp_path):
    page = open_page(app, "/history")
    for path in ("gallery/erase?name=nobody", "identities/9999", "people?after=noon", "search?track=1&camera=nowhere"):
        page.goto(f"{app.base_url.join(path)}")
        assert not re.search(f"{tmp_path}|--[a-z]", page.locator(".empty-state, .notice.bad").inner_text()), path


def test_merging_two_people_who_are_on_screen_together_asks_first_and_can_be_undone(app, run, open_page):
    def is_merged():
        return len({read_tracks(run)[sighting.id].identity for sighting in (first, second)}) == 1

    first, second = find_concurrent_tracks(run)
    page = open_page(app, f"/identities/{first.identity}/merge")
    expect(page.locator(f".comparison[data-identity='{second.identity}']")).to_be_visible()
    page.goto(f"{app.base_url.join('identities')}")
    for sighting in (first, second):
        page.locator(f".select[value='{sighting.identity}']").check()
    page.get_by_role("button", name="Compare, to merge").click()
    expect(candidate := page.locator(".comparison")).to_have_count(1)
    for answer in ("Cancel", "Merge anyway"):
        assert not is_merged()
        candidate.get_by_role("button", name="Same person").click()
        expect(page.get_by_role("dialog")).to_contain_text("together")
        page.get_by_role("button", name=answer).click()
    expect(page.get_by_role("status")).to_have_text("Merged.")
    assert is_merged()
    page.get_by_role("button", name="Undo").click()
    expect(page.get_by_role("status")).to_have_text("Undone.")
    assert not is_merged()


def test_selected_tracks_are_named_together(app, run, original, open_page):
    journey = find_two_camera_journey(original)
    page = open_page(app, f"/identities/{journey.identity}")
    page.get_by_label("Select", exact=True).first.click()
    page.get_by_role("button", name="All").click()
    page.get_by_label("Name of the selected").fill("guest")
    page.get_by_role("button", name="Confirm").click()
    expect(page.get_by_role("status")).to_contain_text("confirmed")
    assert read_reviews(run) == {sighting.id: ("confirmed", "guest") for sighting in journey.sightings}


def test_typing_the_time_that_is_shown_finds_that_sighting(run, original, start_app, open_page):
    with Store(run) as store, store.transaction():
        for name, month, offset_hours in (("door.mp4", 1, 9), ("yard.avi", 7, 10)):
            start = datetime(2025, month, 1, 14, 30, 0, 400_000, timezone(timedelta(hours=offset_hours)))
            store.sources.put(replace(store.sources.find_by_name(name), start=start))
    page = open_page(start_app(run), f"/identities/{find_two_camera_journey(original).identity}")
    shown_times = {text[:19] for text in page.locator(".tile > p b").all_inner_texts()}
    assert len({text[:7] for text in shown_times}) == 2
    for shown_time in shown_times:
        for label in ("From", "Until"):
            page.get_by_label(label).evaluate("(input, value) => (input.value = value)", shown_time.replace(" ", "T"))
        with page.expect_navigation():
            page.get_by_role("button", name="Filter").click()
        expect(page.locator(".tile", has_text=shown_time).first).to_be_visible()

    page.goto(urljoin(page.url, "/people?after=2025-07-01T14:30:00"))
    with page.expect_download() as download:
        page.get_by_role("link", name="tracks", exact=True).click()
    assert "yard.avi" in (text := download.value.path().read_text()) and "door.mp4" not in text


def test_a_bookmarked_list_keeps_its_tab_once_somebody_is_named(original, start_app, open_page, tmp_path):
    run = reidkit.index(original.sources["door.mp4"].path, tmp_path / "indexed", workers=1).folder
    page = open_page(start_app(run))
    expect(page.locator(".tabs [aria-current]")).to_have_text("Everyone")
    reidkit.review(run, "door.mp4#1", is_="guest")
    page.reload()
    expect(page.locator(".tabs [aria-current]")).to_have_text("Everyone")


def test_every_page_fits_a_phone(app, open_page):
    app.put("/api/tracks/1/review", json={"person": "guest", "verdict": "confirmed"})
    page = open_page(app)
    page.set_viewport_size({"width": 360, "height": 700})
    paths = ["people", "identities", "identities/1", "identities/1/merge", "identities/1/erase", "footage", "review"]
    for path in [
        *paths,
        "history",
        "visits",
        "zones?camera=door",
        "describe?text=jeans",
        "tracks/1",
        "search?track=1",
        "gallery",
        *(f"gallery/{name}?name={PERSON}" for name in ("erase", "photos")),
    ]:
        assert page.goto(f"{app.base_url.join(path)}").ok
        assert page.evaluate("document.documentElement.scrollWidth") <= 360, path
