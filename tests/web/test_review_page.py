"""The review queue, the selection bar and the history, in a browser."""

from dataclasses import replace

import pytest
from live_rig import wait_until
from playwright.sync_api import expect
from web.helpers import PERSON, read_reviews, read_tracks

import reidkit
from reidkit.matching.matcher import Match
from reidkit.store.store import Store

TRACK_COUNT = 40


@pytest.fixture
def page(run, start_app, open_page):
    """The review page of TRACK_COUNT unsure tracks, each with a runner-up."""
    with Store(run) as store, store.transaction():
        source, track_ids = store.sources.find_by_name("door.mp4"), list(read_tracks(run))
        track = store.tracks.get(track_ids[0])
        store.tracks.drop(track_ids)
        store.put_settings(gallery=None)  # so that a refresh does not match them again
        for number in range(TRACK_COUNT):
            match = Match("unsure", PERSON, 0.7, 0.02 + number // 2 / 1000, "long-coat")
            store.tracks.put(source, replace(track, number=number + 1), "model", match)
    return open_page(start_app(run), "/review")


def list_track_ids(page):
    return page.locator(".review-item").evaluate_all("items => items.map((item) => Number(item.dataset.track))")


def wait_for_reviews(page, run):
    expect(page.locator("[aria-busy=true]")).to_have_count(0)
    return read_reviews(run)


def test_reviewing_by_keyboard(page, run):
    first, second, third, fourth = list_track_ids(page)[:4]
    for key in "ynryu":
        page.keyboard.press(key)
    expected = {first: ("confirmed", PERSON), second: ("rejected", PERSON), third: ("confirmed", "long-coat")}
    assert wait_for_reviews(page, run) == expected
    page.keyboard.press("n")
    assert wait_for_reviews(page, run) == expected | {fourth: ("rejected", PERSON)}
    wait_until(lambda: "confirmed" in (run / "sightings.csv").read_text(), "the CSV file")


def test_a_key_decides_the_same_track_after_going_back_and_none_that_is_off_screen(page, run):
    track_ids = list_track_ids(page)
    for key in "j" * 14 + "p":
        page.keyboard.press(key)
    wait_until(
        lambda: page.locator(".current video").evaluate("video => video.currentTime") > 0, "the thumbnail to play"
    )
    with page.expect_navigation():
        page.keyboard.press("o")
    page.go_back()
    expect(page.locator(".current")).to_have_attribute("data-track", str(track_ids[14]))
    page.keyboard.press("n")
    assert wait_for_reviews(page, run).keys() == {track_ids[14]}

    page.evaluate("scrollTo(0, 0)")
    page.keyboard.press("y")
    expect(page.locator(".current")).to_be_in_viewport()
    assert wait_for_reviews(page, run).keys() == {track_ids[14]}


def test_a_double_click_decides_one_track_and_an_extra_key_overwrites_none(page, run):
    track_ids = list_track_ids(page)
    page.get_by_role("button", name="Confirm").nth(2).dblclick()
    assert wait_for_reviews(page, run) == {track_ids[2]: ("confirmed", PERSON)}
    page.keyboard.press("j")
    for key in "n" * (len(track_ids) - 1) + "yy":
        page.keyboard.press(key)
    expected = dict.fromkeys(track_ids, ("rejected", PERSON)) | {track_ids[2]: ("confirmed", PERSON)}
    assert wait_for_reviews(page, run) == expected


def test_skipping_omits_only_the_tracks_that_were_shown(page, run):
    shown_ids = list_track_ids(page)
    for key in "yyy":
        page.keyboard.press(key)
    wait_for_reviews(page, run)
    page.get_by_role("link", name="Skip these").click()
    expect(page.get_by_text("21 tracks skipped")).to_be_visible()
    assert sorted(shown_ids + list_track_ids(page)) == sorted(read_tracks(run))


def test_several_tracks_are_selected_and_a_decision_is_undone_from_the_history(page, run):
    track_ids, checkboxes = list_track_ids(page), page.get_by_label("Select", exact=True)
    checkboxes.nth(1).click()
    checkboxes.nth(3).click(modifiers=["Shift"])
    page.locator("#selection").get_by_role("button", name="Confirm").click()
    assert wait_for_reviews(page, run) == dict.fromkeys(track_ids[1:4], ("confirmed", PERSON))

    page.get_by_role("link", name="History").click()
    page.get_by_role("button", name="Undo").first.click()
    expect(page.get_by_role("status")).to_have_text("Undone.")
    assert read_reviews(run).keys() == set(track_ids[1:3])
    with page.expect_download() as download:
        page.get_by_role("link", name="decisions").click()
    assert download.value.path().read_text().count(f"confirm,{PERSON}") == 3


def test_a_page_left_open_does_not_restore_a_renamed_name(page, run, gallery):
    reidkit.gallery_rename(gallery, PERSON, "renamed", run)
    page.keyboard.press("y")
    assert not wait_for_reviews(page, run)
    expect(page.locator(".review-item[data-verdict]")).to_have_count(0)
    page.get_by_role("button", name="Reload").click()
    expect(page.locator(".review-item").first).to_have_attribute("data-person", "renamed")
