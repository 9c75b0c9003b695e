"""The Visits page in a browser, and the offline report."""

import shutil
import threading

import numpy as np
import pytest
from footage import DEMO_GALLERY
from live_rig import wait_until
from playwright.sync_api import expect

import reidkit
from reidkit.media.excerpts import read_frame_at
from reidkit.media.overrides import VideoOverrides
from reidkit.media.photo import from_jpeg, resize_image
from reidkit.reports.visits.backgrounds import read_background
from reidkit.reports.visits.counting import summarize_visits
from reidkit.store.directory import BACKGROUNDS
from reidkit.store.store import Store


def test_a_gap_is_tried_and_then_saved(app, run, open_page):
    page = open_page(app, "/visits")
    page.get_by_label("Gap in seconds").press("Control+a")
    page.keyboard.type("7")
    with page.expect_navigation():
        page.get_by_role("button", name="Filter").click()
    page.get_by_role("button", name="Save this gap").click()
    expect(page.get_by_role("status")).to_have_text("The gap is saved.")
    assert app.get("/api/visits").json()["gap_s"] == 7
    assert app.get("/visits.csv").content == (run / "visits.csv").read_bytes()


def test_a_slow_count_is_awaited_and_then_reused_until_a_decision(app, run, original, open_page, monkeypatch):
    def summarize_once_released(*arguments):
        assert release.wait(60)
        summaries.append(summarize_visits(*arguments))
        return summaries[-1]

    release, summaries = threading.Event(), []
    monkeypatch.setattr("reidkit.web.services.visits.summarize_visits", summarize_once_released)
    page = open_page(app, "/visits")
    expect(page.get_by_text("Counting the visits")).to_be_visible()
    release.set()
    expect(page.locator(".totals dd").first).to_have_text(str(len(original.identities)))
    assert "Identity 1<" in app.get("/visits").text and len(summaries) == 1
    reidkit.erase(run, identity=1)
    assert "Identity 1<" not in page.reload().text()
    expect(page.locator(".totals dd").first).to_have_text(str(len(original.identities) - 1))


def test_the_filter_and_request_options_are_not_stored(app, run):
    summary = app.get("/api/visits", params={"camera": "yard", "zone": "all=0,0,1,1", "gap": 0}).json()
    assert summary["visits"] and all(visit["cameras"] == ["yard"] for visit in summary["visits"])
    assert summary["zones"][0]["visitors"] == summary["visitors"]
    assert app.get("/api/visits").json()["zones"] == [] and not (run / "visits.csv").exists()
    assert app.get("/api/visits", params={"gap": -1}).status_code == 400


def test_the_report_shows_backgrounds_without_people(run, browser):
    report = reidkit.count_visits(run).report
    with Store(run) as store:
        source = store.sources.get_all()["door.mp4"]
        background = resize_image(from_jpeg(read_background(store, [source])), source.height, source.width)
        path = max((path for _, path in store.tracks.iterate_paths(source)), key=len)
        shutil.rmtree(run / BACKGROUNDS)
        assert from_jpeg(read_background(store, [source])).shape == (24, 32, 3)
    _, time_s, left, top, right, bottom = path[len(path) // 2]
    difference = np.abs(read_frame_at(source.path, VideoOverrides(), time_s).to_rgb().astype(int) - background)
    assert difference[int(top) : int(bottom), int(left) : int(right)].mean() > 3 * difference.mean()
    with browser.new_context() as context:
        (page := context.new_page()).goto(report.as_uri())
        assert page.locator(".heat-map .background").evaluate_all("all => all.map(i => i.naturalWidth)") == [640, 640]
        assert page.locator("#occupancy path").bounding_box()["height"] > 100


@pytest.mark.parametrize("browser", ["chromium"], indirect=True)  # it waits for a camera
def test_a_live_run_takes_its_zones_from_the_site_file(start_app, site_path, open_page):
    url = site_path.read_text().partition("door: ")[2].split()[0]
    camera = f"  door:\n    url: {url}\n    zones:\n      street: [[0, 0], [1, 1]]\n"
    site_path.write_text(f"gallery: {DEMO_GALLERY}\nout: live\nkeep_unknown: true\ncameras:\n{camera}")
    app = start_app(config=site_path)
    wait_until(lambda: app.get("/api/visits").json()["zones"][0]["seconds"])
    wait_until((site_path.parent / "live/visits.csv").exists)
    expect(open_page(app, "/visits").locator(".heat-map .background")).to_be_visible()
