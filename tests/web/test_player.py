"""The player, the footage page and search, in a browser."""

import re
import shutil

import pytest
from footage import DEMO_CLIP
from live_rig import wait_until
from PIL import Image
from playwright.sync_api import expect
from web.helpers import PERSON, PHOTO, read_reviews, read_tracks

from reidkit.media.video import Video
from reidkit.store.store import Store
from reidkit.web.services import footage


@pytest.fixture
def page(app, open_page, monkeypatch):
    """The footage page of a 3 s recording in 1 s segments, paused in the first."""
    monkeypatch.setattr(footage, "MAX_SEGMENT_S", 1.01)
    page = open_page(app, "/history")
    page.add_init_script(
        "addEventListener('DOMContentLoaded', () => document.querySelector('[data-action=toggle]')?.click())"
    )
    page.goto(f"{app.base_url.join('footage?video=yard.avi')}")
    expect(page.locator("#player a.box").first).to_be_visible()
    return page


def move_slider(page, seconds):
    script = "(slider, value) => { slider.value = value; slider.dispatchEvent(new Event('input')); }"
    page.locator("#time").evaluate(script, seconds)


def expect_time(page, seconds):
    expect(page.locator("#player output")).to_have_text(f"0:0{seconds:.1f}")
    expect(page.locator("#player")).not_to_have_class(re.compile("loading|failed"))
    assert page.locator("#player video").evaluate("video => video.currentTime") == pytest.approx(seconds % 1, abs=0.1)


def test_dragging_into_a_segment_that_is_loading_lands_at_the_last_position(page):
    held_routes = []
    page.route("**/footage.mp4*part=2", lambda route: held_routes.append(route))
    for seconds in (2.05, 2.65):
        move_slider(page, seconds)
        expect(page.locator("#player output")).to_have_text(f"0:0{seconds - 0.05:.1f}")
    held_routes[0].continue_()
    expect_time(page, 2.6)


def test_a_failed_segment_shows_no_other_picture_and_can_be_retried(page):
    page.route("**/footage.mp4*part=2", lambda route: route.abort())
    move_slider(page, 2.55)
    expect(page.get_by_role("button", name="Try again")).to_be_visible()
    expect(page.locator("#player video")).to_be_hidden()
    expect(page.locator("#player a.box")).to_have_count(0)
    page.unroute("**/footage.mp4*part=2")
    page.get_by_role("button", name="Try again").click()
    expect_time(page, 2.5)


def test_frame_steps_speed_full_screen_and_playing_across_segments(page):
    move_slider(page, 0.55)
    expect_time(page, 0.5)
    for key, seconds in ((".", 0.6), (".", 0.7), (",", 0.6)):
        page.keyboard.press(key)
        expect_time(page, seconds)
    page.get_by_role("button", name="Full screen").click()
    wait_until(lambda: page.evaluate("document.fullscreenElement?.id") == "player")
    page.get_by_label("Speed").select_option("4")
    page.get_by_role("button", name="Play", exact=True).click()
    expect(page.locator("#player output")).to_have_text(re.compile(r"0:0(2\.[89]|3)"))
    assert page.locator("#player video").evaluate("video => video.playbackRate") == 4


def test_only_an_outlined_person_leads_to_a_search(page, run):
    assert page.locator("#tracks a").count() == sum(track.video == "yard.avi" for track in read_tracks(run).values())
    move_slider(page, 1.05)
    expect_time(page, 1.0)
    page.get_by_role("link", name="Search for").first.focus()
    page.keyboard.press("Enter")
    expect(page.get_by_text("most like yard.avi#")).to_be_visible()
    page.go_back()
    page.locator("#player .overlay").click(position={"x": 3, "y": 3})
    assert "/footage" in page.url


def test_the_timeline_seeks_and_a_thumbnail_plays_under_the_pointer(page):
    move_slider(page, 2.55)
    expect_time(page, 2.5)
    page.locator("#tracks a[data-seek^='0.0']").first.click()
    expect_time(page, 0.0)
    page.locator(".thumbnail").first.hover()
    wait_until(lambda: page.locator(".thumbnail video").evaluate("video => video.currentTime") > 0, "the thumbnail")
    page.locator("h1").hover()
    expect(page.locator(".thumbnail video")).to_have_count(0)


def test_a_track_is_cut_at_the_paused_frame_and_a_crop_is_dropped(app, run, open_page):
    def read_crops():
        with Store(run) as store:
            return store.tracks.get_crops(sighting.id)

    tracks = read_tracks(run)
    sighting = max(tracks.values(), key=lambda sighting: sighting.end_s - sighting.start_s)
    page, crops = open_page(app, f"/tracks/{sighting.id}"), read_crops()
    page.get_by_role("button", name="Drop crop 2").click()
    expect(page.locator(".track-crops img")).to_have_count(len(crops) - 1)
    assert read_crops() == [crops[0], *crops[2:]]
    page.get_by_role("button", name="Undo").click()
    expect(page.locator("#message")).to_have_text("Undone.")
    assert set(read_crops()) == set(crops)

    page.wait_for_load_state()
    page.locator("[data-pause]").first.click()
    move_slider(page, 1.55)
    expect(page.locator("#player output")).to_have_text("0:01.5")
    page.get_by_role("button", name="Somebody else from here").click()
    expect(page.locator("#message")).to_contain_text("track of their own")
    (detached,) = (track for key, track in read_tracks(run).items() if key not in tracks)
    assert read_tracks(run)[sighting.id].end_s < 1.55 <= detached.start_s and detached.person is None
    assert app.get(f"/api/search?track={detached.id}").json()[0]["id"] == detached.id
    rows = [line.split(",") for line in app.get("/decisions.csv").text.splitlines()[1:]]
    assert [(row[2], row[-1]) for row in rows] == [("drop", f"{crops[1].time:.3f}"), ("undo", ""), ("cut", "1.550")]
    page.goto(f"{app.base_url.join('history')}")
    page.locator("tr", has_text="Cut at 0:01").get_by_role("button", name="Undo").click()
    expect(page.get_by_role("status")).to_have_text("Undone.")
    assert read_tracks(run).keys() == tracks.keys() and read_tracks(run)[sighting.id].end_s == sighting.end_s


def test_a_person_whose_track_was_not_kept_is_outlined_too(run, start_app):
    with Store(run) as store, store.transaction():
        source = store.sources.find_by_name("door.mp4")
        source.keep_unknown = False
        store.sources.put(source)
        store.tracks.drop(
            [sighting.id for sighting in store.sightings.list_for_video("door.mp4") if not sighting.person]
        )
    people = start_app(run).get("/api/frame/people?video=door.mp4&seconds=1").json()
    assert [person["person"] for person in people].count(PERSON) == 1 and None in [person["track"] for person in people]


def test_a_track_plays_in_a_format_that_no_browser_supports_and_is_enrolled(app, original, gallery, open_page):
    sighting = next(sighting for sighting in original.sightings if sighting.camera == "yard")
    page = open_page(app, f"/tracks/{sighting.id}")
    wait_until(lambda: page.locator("video").evaluate("video => video.currentTime") > 0.3, "the clip")
    page.locator(".strip img").first.click()
    expect(page.locator("#lightbox img").first).to_be_visible()
    page.keyboard.press("Escape")
    page.get_by_label("Enrol these crops as").fill("guest")
    page.get_by_role("button", name="Enrol").click()
    expect(page.locator("h1")).to_have_text("guest")
    assert list(gallery.glob("guest/*.jpg"))


def test_a_crop_is_searched_for_at_once_and_a_scene_asks_which_person(app, open_page, tmp_path):
    page = open_page(app, "/search")
    page.set_input_files("input[type=file]", shutil.copy(PHOTO, tmp_path))
    expect(page.locator(".tiles > *").first).to_contain_text(PERSON)
    expect(page.get_by_text("Likely matches end here")).to_be_visible()

    # One person is more than twice as tall as the others, who would be ignored as bystanders in a gallery photo.
    scene, person = Image.fromarray(next(iter(Video(DEMO_CLIP))).to_rgb()), Image.open(PHOTO)
    scene.paste(person.resize((person.width * 330 // person.height, 330)), (20, 230))
    scene.save(tmp_path / "scene.jpg")
    page.set_input_files("input[type=file]", tmp_path / "scene.jpg")
    expect(page.get_by_text("Which person?")).to_be_visible()
    page.get_by_role("link", name="Person 2").click()
    expect(page.get_by_role("link", name="Choose somebody else")).to_be_visible()


def test_saving_answers_includes_the_example_and_asks_before_replacing_a_name(app, run, open_page):
    example, other = [sighting.id for sighting in read_tracks(run).values() if sighting.person == PERSON][:2]
    app.put(f"/api/tracks/{other}/review", json={"person": "long-coat", "verdict": "confirmed"})
    page = open_page(app, f"/search?track={example}")
    page.locator(f"#s{other}").get_by_role("link", name="Same person").click()
    page.get_by_label("Keep these answers").fill(PERSON)
    for answer in ("Cancel", "Replace"):
        assert read_reviews(run) == {other: ("confirmed", "long-coat")}
        page.get_by_role("button", name="Save").click()
        expect(page.get_by_role("dialog")).to_contain_text("is confirmed as long-coat")
        page.get_by_role("button", name=answer).click()
    expect(page.get_by_role("status")).to_have_text("Saved as reviews.")
    assert read_reviews(run) == dict.fromkeys([example, other], ("confirmed", PERSON))
