"""The zone editor, in a browser."""

import pytest
from live_rig import wait_until
from playwright.sync_api import expect
from web.helpers import click_frame

import reidkit
from reidkit.live.site import read_site
from reidkit.tracking.zones import parse_zone


def read_zones(path):
    return read_site([], path).cameras["door"].ignore


def save_zone(page, name, corners, expected_count):
    page.get_by_label("Name").fill(name)
    page.get_by_label("Corners").fill(corners)
    page.keyboard.press("Enter")
    expect(page.locator("#zones li")).to_have_count(expected_count)


def test_zones_from_elsewhere_are_kept_and_a_corner_can_be_dragged(offline_site_path, start_app, open_page):
    page = open_page(app := start_app(config=offline_site_path), "/zones?camera=door")
    app.put("/api/cameras/door/zones", json={"zones": [[[0, 0], [0.1, 1]]]})
    offline_site_path.write_text(offline_site_path.read_text().replace("ignore: [", "ignore: ['0,0,1,0.1', "))
    click_frame(page, 0.5, 0.5)
    click_frame(page, 0.99, 0.99, click_count=2)
    page.get_by_role("button", name="Save zone").click()
    expect(page.locator("#zones li")).to_have_count(3)
    assert read_zones(offline_site_path)[:2] == [parse_zone("0,0,1,0.1"), parse_zone("0,0,0.1,1")]
    assert read_zones(offline_site_path)[2][0] == pytest.approx((0.5, 0.5), abs=0.01)
    assert len(read_zones(offline_site_path)[2]) == 4

    page.get_by_role("button", name="Edit").last.click()
    size = page.locator(".frame").bounding_box()
    target = {"x": 0.25 * size["width"], "y": 0.75 * size["height"]}
    page.get_by_label("Corner 1").drag_to(page.locator(".frame"), target_position=target)
    page.get_by_role("button", name="Save zone").click()
    expect(page.locator(".handle")).to_have_count(0)
    assert [zone[0] for zone in read_zones(offline_site_path)[2:]] == [pytest.approx((0.25, 0.75), abs=0.01)]


def test_the_app_allows_as_many_zones_as_a_site_file(offline_site_path, start_app):
    zones = [[[index / 400, 0], [1, 1]] for index in range(201)]
    app = start_app(config=offline_site_path)
    assert app.put("/api/cameras/door/zones", json={"zones": zones[:200]}).status_code == 200
    assert len(read_zones(offline_site_path)) == 200
    response = app.patch("/api/zones?camera=door", json={"add": {"kind": "ignore", "name": "", "corners": zones[200]}})
    assert response.status_code == 400 and "at most 200 zones" in response.text


def test_the_edit_offered_for_a_read_only_site_file_is_valid(offline_site_path, start_app, open_page):
    offline_site_path.chmod(0o444)
    page = open_page(start_app(config=offline_site_path), "/zones?camera=door")
    for count, corners in enumerate(("0,0 1,0.2", "0,0 0.1,1"), 1):
        save_zone(page, "", corners, count)
    old_text, new_text = page.locator("#manual-edit pre").all_text_contents()
    (path := offline_site_path.with_name("edited.yaml")).write_text(
        offline_site_path.read_text().replace(old_text, new_text)
    )
    assert read_zones(path) == [parse_zone("0,0,1,0.2"), parse_zone("0,0,0.1,1")]


def test_named_zones_of_both_kinds_are_saved_in_the_site_file(offline_site_path, start_app, open_page):
    zones = "    ignore:\n      - 0,0,1,0.2  # the road\n      - 0,0,0.1,1  # next door\n"
    text = offline_site_path.read_text().replace("door: ", f"door:\n{zones}    url: ")
    offline_site_path.write_text(f"keep_unknown: true\n{text}")
    page = open_page(app := start_app(config=offline_site_path), "/zones?camera=door")
    page.get_by_role("button", name="Remove").first.click()
    expect(page.locator("#zones li")).to_have_count(1)
    save_zone(page, "window", "0.8,0 1,0.3", 2)
    page.get_by_label("Count visits").check()
    save_zone(page, "<b>till", "0.5,0.5 1,1", 3)
    expect(page.locator(".handles .label")).to_have_text(["zone-1", "window", "<b>till"])
    save_zone(page, "<b>till", "0,0.5 0.5,1", 3)
    expect(page.get_by_role("status")).to_contain_text("already has a zone called")

    assert read_site([], offline_site_path).cameras["door"].zones == {"<b>till": parse_zone("0.5,0.5,1,1")}
    assert read_zones(offline_site_path) == [parse_zone("0,0,0.1,1"), parse_zone("0.8,0,1,0.3")]
    comments = [
        line.split()[0] + line.partition("#")[2] for line in offline_site_path.read_text().splitlines() if "#" in line
    ]
    assert comments == ["zone-1: next door"]
    assert [zone["name"] for zone in app.get("/api/visits").json()["zones"]] == ["<b>till"]


def test_a_counting_zone_of_a_run_on_files_is_drawn_moved_removed_and_restored(app, run, original, open_page):
    reidkit.count_visits(run, zones="all=0,0,1,1")
    page = open_page(app, "/visits")
    expect(page.locator(".totals dd").first).to_have_text(str(len(original.identities)))
    with page.expect_navigation():
        page.get_by_role("link", name="Zones").first.click()
    expect(page.locator(".frame img")).to_be_visible()
    for fraction in (0.01, 0.99):
        click_frame(page, fraction, fraction)
    page.get_by_label("Corner 1").press("ArrowRight")
    page.get_by_label("Name").fill("<b>till")
    page.keyboard.press("Enter")
    expect(page.locator("#zones li")).to_have_count(2)
    page.get_by_role("button", name="Remove").first.click()
    expect(page.locator("#zones li")).to_have_count(1)
    page.get_by_role("button", name="Undo").click()
    expect(page.locator("#zones li")).to_have_count(2)
    save_zone(page, "pixels", "0,0 640,480", 2)
    expect(page.get_by_role("status")).to_contain_text("not pixels")
    zones = [zone.to_text() for zone in reidkit.count_visits(run).options.zones]
    assert zones == ["door:<b>till=0.01,0 1,0 1,1 0.01,1", "all=0,0 1,0 1,1 0,1"]

    page.get_by_role("link", name="Back to the visits").click()
    expect(page.locator("#zone-times td").nth(1)).to_have_text("<b>till")
    wait_until(lambda: app.get("/visits.csv").content == (run / "visits.csv").read_bytes())
