import traceback
from pathlib import Path

import pytest
from click.testing import CliRunner

from reidkit.cli import main
from reidkit.errors import UsageError
from reidkit.live.site import read_site

DOOR_YAML = "gallery: people\ncameras:\n  door:\n    url: rtsp://admin:secret@door/1\n"


@pytest.fixture
def read_text(tmp_path):
    def read_text(text, **arguments):
        (tmp_path / "site.yaml").write_bytes(text.encode())
        return read_site([], tmp_path / "site.yaml", **arguments)

    return read_text


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff" + DOOR_YAML.replace("\n", "\r\n"),
        "gallery: people/\ncameras:\n  door: rtsp://admin:secret@door/1  # the front\n",
        "gallery: people\ncameras:\n- name: door\n  url: 'rtsp://admin:${DOOR}@door/1'\n",
        DOOR_YAML + "    ignore:\n    min_height:\nwebhook:\nformat: 1\n",
    ],
)
def test_equivalent_site_files_give_equal_settings(read_text, text, tmp_path, monkeypatch):
    monkeypatch.setenv("DOOR", "secret")
    site = read_text(text)
    assert site == read_text(DOOR_YAML) and "secret" not in repr(site)
    assert (site.gallery, site.cameras["door"].url.to_url()) == (tmp_path / "people", "rtsp://admin:secret@door/1")
    assert (site.metrics, site.webhook, site.keep_unknown) == (None, [], False)


def test_values_are_parsed(read_text):
    site = read_text(
        DOOR_YAML + "    aspect: 16:9\n    ignore: [[0, 0], [.5, 1]]\n  010: 0\nmetrics: 9108\nkeep_unknown: no\n"
    )
    assert list(site.cameras) == ["door", "010"] and site.metrics == ("127.0.0.1", 9108) and not site.keep_unknown
    assert site.cameras["door"].aspect == 16 / 9
    assert site.cameras["door"].ignore == [((0, 0), (0.5, 0), (0.5, 1), (0, 1))]


def test_arguments_override_the_file(read_text):
    site = read_text(
        DOOR_YAML + "keep_days: 7\ndevice: cuda\n", keep_days=None, device="cpu", gallery="mine", metrics="[::1]:9"
    )
    assert (site.keep_days, site.device, site.gallery, site.metrics) == (7, "cpu", Path("mine"), ("::1", 9))


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (DOOR_YAML + "keep_day: 3", "did you mean 'keep_days'"),
        (DOOR_YAML + "keep_days: 0", "keep_days"),
        (DOOR_YAML + "format: 2\nnovelty: 1", "upgrade"),
        (DOOR_YAML + "false_match_rate: 5", "below 1"),
        (DOOR_YAML + "metrics: true", "metrics: expected a port"),
        (DOOR_YAML + "    ignore: [[[0, 0], [640, 480]]]", "not pixels"),
        (DOOR_YAML + "    ignore: [[[0, 0], [1, 0]]]", "opposite corners"),
        (DOOR_YAML + "  door: rtsp://admin:secret@yard/1", "'door' is set twice"),
        (DOOR_YAML + "  yard: rtsp://admin:${NO_SUCH}@yard/1", "cameras.yard.url: the environment variable NO_SUCH"),
        (DOOR_YAML + "  yard: rtsp://admin:secret #1@yard/1", "cameras.yard.url: .*host"),
        (DOOR_YAML + "  yard: {url:rtsp://admin:secret@yard/1}", "cameras.yard.url: .*required"),
        (DOOR_YAML + "    rtsp://admin:secret@yard/1: 1", "unknown setting"),
        (DOOR_YAML + "  rtsp://admin:secret@yard/1:", "camera's name"),
        (DOOR_YAML + "  yard: 'rtsp://admin:secret@yard/1", "line 5"),
        (DOOR_YAML + "webhook: hooks.local/secret", "webhook: expected a URL"),
        (DOOR_YAML + "webhook_token: *secret", "in quotes"),
        (DOOR_YAML + "webhook_token: !secret", "in quotes"),
        (DOOR_YAML + "webhook_token: Bearer secret", "token alone"),
        ("gallery: people\ncameras:\n- rtsp://admin:secret@door/1", "give each camera a name"),
        ("gallery: people\ncameras:\n  url: rtsp://admin:secret@door/1", "give each camera a name"),
        ("gallery: people\ncameras: [{name: a, url: 0}, {name: a, url: 1}]", "two cameras are called 'a'"),
        ("gallery: people\ncameras:", "cameras"),
    ],
)
def test_errors_are_reported_without_the_password(read_text, text, expected):
    with pytest.raises(UsageError, match=expected) as error:
        read_text(text)
    assert "secret" not in "".join(traceback.format_exception(error.value))


def test_cameras_without_a_site_file_are_named_after_their_hosts():
    urls = ["rtsp://a:b@nvr/1", "rtsp://a:b@nvr/2", "rtsp://a:b@nvr/1", "http://door:81/?password=b"]
    assert list(read_site(urls, None, gallery="people").cameras) == ["nvr-1", "nvr-2", "door:81"]


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        (["rtsp://a:secret@door/", "--save-video"], "--save-video is for files only"),
        ([__file__, "--keep-days", "3"], "--keep-days is for cameras only"),
        (["rtsp://a:secret@door/", __file__], "separate runs"),
        (["rtsp://a:secret@door/", "--config", "site.yaml"], "either cameras or --config"),
        (["rtsp:/a:secret@door/"], "starts with rtsp://"),
    ],
)
def test_invalid_options_are_usage_errors(arguments, expected):
    result = CliRunner().invoke(main, ["match", *arguments, "--gallery", "people"])
    assert result.exit_code == 2 and expected in result.output and "secret" not in result.output
