"""Editing zones in site.yaml."""

import pytest

from reidkit.errors import ReidkitError
from reidkit.live.site import read_site
from reidkit.live.site_file import SiteFile, SiteZone
from reidkit.tracking.zones import parse_zone

URL = "rtsp://admin:secret@door/1"
TOP, CORNER, LEFT = parse_zone("0,0,1,0.2"), parse_zone("0.7,1,1,0.6,1,1"), parse_zone("0,0,0.1,1")
CAMERAS = [
    f"  door: {URL}  # front\n",
    f"  door:  # front\n    '{URL}'\n",
    f"  door:\n    url: {URL}  # front\n    min_height: 60\n",
    f"  door:\n    ignore:  # front\n    url: {URL}\n",
    f"  door:\n    url: {URL}\n    ignore: [[0, 0], [1, 0.2]]  # front\n",
    f"  door:\n    url: {URL}\n    ignore: 0,0,1,0.2  # front",
    f"  door:\n    url: {URL}\n    ignore:  # front\n    - - [0, 0]\n      - [1, 0.2]\n    min_height: 60\n",
    f"  door: {{url: '{URL}'}}  # front\n",
    f"  door: {{ignore: [], url: '{URL}'}}  # front\n",
    f"- name: door  # front\n  url: {URL}\n",
]


def save_zones(path, zones, setting="ignore"):
    """`zones` is a list, or a dictionary by name."""
    entries = list(map(SiteZone._make, zones.items() if isinstance(zones, dict) else (("", zone) for zone in zones)))
    site_file = SiteFile(path)
    site_file.write(site_file.plan_edit("door", setting, entries))
    assert SiteFile(path).get_zones("door", setting) == entries


@pytest.mark.parametrize("is_windows", [False, True])
@pytest.mark.parametrize("camera", CAMERAS)
def test_every_layout_can_be_edited_repeatedly(tmp_path, camera, is_windows):
    path, text = tmp_path / "site.yaml", f"gallery: people\ncameras:\n{camera}"
    path.write_bytes(("\ufeff" + text.replace("\n", "\r\n") if is_windows else text).encode())
    for zones in ([CORNER], [CORNER, LEFT], [], [TOP]):
        save_zones(path, zones)
        settings = read_site([], path).cameras["door"]
        assert (settings.ignore, settings.url.to_url()) == (zones, URL)
    content = path.read_bytes()
    assert b"# front" in content and content.count(b"\r\n") == content.count(b"\n") * is_windows


@pytest.mark.parametrize("camera", CAMERAS)
def test_the_edit_for_a_read_only_file_works_by_hand_and_shows_no_url(tmp_path, camera):
    (path := tmp_path / "site.yaml").write_text(f"gallery: people\ncameras:\n{camera}")
    path.chmod(0o444)
    edit = SiteFile(path).plan_edit("door", "ignore", [SiteZone("", CORNER)])
    with pytest.raises(ReidkitError, match="read-only"):
        SiteFile(path).write(edit)
    lines = path.read_text().splitlines(keepends=True)
    head, tail = "".join(lines[: edit.line_number - 1]), "".join(lines[edit.line_number - 1 :])
    (tmp_path / "edited.yaml").write_text(head + tail.replace(edit.old_text, edit.new_text, 1))
    assert read_site([], tmp_path / "edited.yaml").cameras["door"].ignore == [CORNER] and "secret" not in repr(edit)


@pytest.mark.parametrize("camera", CAMERAS)
def test_every_layout_takes_named_zones_of_both_kinds(tmp_path, camera):
    (path := tmp_path / "site.yaml").write_text(f"keep_unknown: true\ncameras:\n{camera}")
    for zones in ({"till #1": TOP}, {"till #1": LEFT, "null": TOP, '"a", {é}': CORNER}, {}, {"1": TOP}):
        for setting in ("ignore", "zones"):
            save_zones(path, zones, setting)
        settings = read_site([], path).cameras["door"]
        assert (settings.ignore, settings.zones) == (list(zones.values()), zones)
    assert path.read_text().count("#") == 1


def test_comments_stay_with_their_zones(tmp_path):
    zones = "      - [[0, 0], [1, 0.2]]  # the road\n      # next door\n      - 0.7,1,1,0.6,1,1  # the window\n"
    (path := tmp_path / "site.yaml").write_text(f"cameras:\n  door:\n    url: {URL}\n    ignore:\n{zones}# the end\n")
    save_zones(path, [CORNER, LEFT])
    assert path.read_text().splitlines()[3:] == [
        "    ignore:",
        "      # next door",
        "      - [[0.7, 1.0], [1.0, 0.6], [1.0, 1.0]]  # the window",
        "      - [[0.0, 0.0], [0.1, 0.0], [0.1, 1.0], [0.0, 1.0]]",
        "# the end",
    ]
    save_zones(path, {"window": CORNER})
    save_zones(path, {"window": TOP})
    assert path.read_text().splitlines()[4:6] == [
        "      # next door",
        "      window: [[0.0, 0.0], [1.0, 0.0], [1.0, 0.2], [0.0, 0.2]]  # the window",
    ]


def test_lines_shared_through_an_anchor_are_not_edited(tmp_path):
    (path := tmp_path / "site.yaml").write_text(f"cameras:\n  door: &shared\n    url: {URL}\n  yard: *shared\n")
    with pytest.raises(ReidkitError, match="cannot be edited"):
        save_zones(path, [TOP])
