"""The live grid, in a browser."""

import re
from contextlib import suppress
from dataclasses import replace
from itertools import combinations
from types import SimpleNamespace

from live_rig import wait_until
from playwright.sync_api import Error, expect
from web.helpers import PERSON, click_frame, read_reviews

from reidkit.live.camera import Camera, PreviewRequest
from reidkit.live.site import read_site
from reidkit.store.rows import Source
from reidkit.web.services.cameras import get_preview_interval, list_camera_states, parse_preview_queries


def test_the_live_grid_its_zones_and_a_sightings_evidence(site_path, start_app, open_page, tmp_path):
    page = open_page(app := start_app(config=site_path))
    expect(page.locator(".label")).to_have_text(PERSON)
    expect(page.locator("#sightings")).to_contain_text(re.compile(f"{PERSON}door · (in view since|last seen)"))
    assert "Zq7x" not in page.content() + app.get("/api/live").text

    page.get_by_role("link", name="Zones").click()
    expect(page.locator(".frame img")).to_be_visible()
    for fraction in (0.01, 0.99):
        click_frame(page, fraction, fraction)
    page.get_by_role("button", name="Save zone").click()
    expect(page.get_by_role("status")).to_have_text("Saved.")
    expect(page.locator(".overlay .box")).to_have_count(0)
    assert all(text in site_path.read_text() for text in ("# Our site", "# the front", "${CAMERA_PASSWORD}", "ignore:"))

    wait_until(lambda: list(tmp_path.glob("live/evidence/*.mp4")), "a clip")
    page.get_by_role("link", name="Back to all cameras").click()
    page.get_by_role("button", name="Play here").last.click()
    wait_until(lambda: page.locator(".thumbnail video").evaluate("video => video.currentTime") > 0, "the thumbnail")
    page.locator("#sightings a").last.click()
    wait_until(lambda: page.locator("#player video").evaluate("video => video.currentTime") > 0, "the clip")
    assert app.delete(f"/api/gallery?name={PERSON}").json()["tracks"]
    assert not list(tmp_path.glob("live/evidence/*")) and PERSON not in app.get("/api/live?picture=door/0").text


def test_sightings_are_listed_after_a_restart_and_a_frozen_server_is_noticed(
    offline_site_path, start_app, open_page, add_live_sighting
):
    track_id = add_live_sighting(offline_site_path.with_name("live"))
    page = open_page(start_app(config=offline_site_path))
    expect(page.get_by_role("link", name=PERSON)).to_have_attribute("href", f"/tracks/{track_id}")
    expect(page.locator("#sightings small")).to_contain_text("last seen")
    page.get_by_role("button", name="Enlarge", exact=True).click()
    expect(page.locator(".camera.enlarged")).to_have_count(1)
    page.get_by_label("Select", exact=True).check()
    page.get_by_label("Name of the selected").fill(PERSON)
    page.get_by_role("button", name="Confirm").click()
    expect(page.locator("#message")).to_have_text("1 confirmed.")
    assert read_reviews(offline_site_path.with_name("live")) == {track_id: ("confirmed", PERSON)}
    held_routes = []
    page.route("**/api/live*", lambda route: held_routes.append(route))
    expect(page.locator("#health")).to_contain_text("not responding")
    for route in held_routes:
        with suppress(Error):  # the page has cancelled it
            route.abort()
    page.unroute_all(behavior="ignoreErrors")


def test_previews_fit_their_tile_and_slow_down_while_a_camera_lags(offline_site_path):
    camera = Camera("door", read_site([], offline_site_path), Source("door"))
    workspace = SimpleNamespace(live=SimpleNamespace(cameras={"door": camera}))
    assert camera.preview_request is None
    list_camera_states(workspace, parse_preview_queries(["door/0/330"]))
    assert camera.preview_request == PreviewRequest(384, 0.2)
    camera.apply_status(replace(camera.status, delays=(0.1, 0.5)))
    assert get_preview_interval(workspace) == 1
    list_camera_states(workspace, parse_preview_queries(["door/x/99999"]))
    assert camera.preview_request.max_side == 1280


def test_labels_stay_inside_the_tile_and_apart(offline_site_path, start_app, open_page):
    boxes = [[0, 0, 30, 90], [10, 0, 40, 90], [740, 200, 768, 290], [735, 205, 765, 295], [738, 190, 768, 280]]
    people = [{"box": box, "person": f"a-rather-long-name-{index}"} for index, box in enumerate(boxes)]
    page = open_page(start_app(config=offline_site_path))
    script = """async (overlay, people) => {
        (await import(new URL("labels.js", document.scripts[0].src))).drawPeople(overlay, people, [768, 576]);
        const elements = [overlay, ...overlay.querySelectorAll(".label")];
        return elements.map((element) => element.getBoundingClientRect().toJSON());
    }"""
    tile, *labels = page.locator(".overlay").evaluate(script, people)
    assert len(labels) == len(people)
    assert all(tile["left"] <= label["left"] and label["right"] <= tile["right"] + 1 for label in labels)
    assert all(tile["top"] <= label["top"] for label in labels)
    for first, second in combinations(labels, 2):
        assert any(
            a[end] <= b[start] + 1
            for a, b in ((first, second), (second, first))
            for start, end in (("left", "right"), ("top", "bottom"))
        )
