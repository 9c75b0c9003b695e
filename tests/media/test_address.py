from urllib.parse import quote, unquote, urlsplit

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from reidkit.errors import UsageError
from reidkit.media.sources import is_live
from reidkit.media.stream import parse_camera_address


@pytest.mark.parametrize(
    ("text", "host", "login", "path"),
    [
        ("rtsp://10.0.0.5/a?b=1&c=2", "10.0.0.5", "", "/a?b=1&c=2"),
        (" RTSP://admin:secret@door:554/1\n", "door:554", "admin:secret", "/1"),
        ("rtsp://admin:p@ss:w/rd#1?@10.0.0.5/1", "10.0.0.5", "admin:p@ss:w/rd#1?", "/1"),
        ("rtsp://admin:p@ss#word@door.local/1", "door.local", "admin:p@ss#word", "/1"),
        ("rtsp://admin:123/456@10.0.0.5", "10.0.0.5", "admin:123/456", ""),
        ("rtsp://admin:p%40ss 100%@[fe80::1]:8554/my cam", "[fe80::1]:8554", "admin:p@ss 100%", "/my%20cam"),
        ("http://10.0.0.5/live?password=a#b%40", "10.0.0.5", "", "/live?password=a%23b%40"),
    ],
)
def test_urls_are_parsed_without_escaping(text, host, login, path):
    address = parse_camera_address(text)
    assert (address.host, address.login, address.path) == (host, login, path)
    assert str(address) == f"{address.scheme}://{host}"
    assert repr(address) == f"Address(scheme={address.scheme!r}, host={host!r})"


@pytest.mark.parametrize(
    "text",
    [
        "rtsp://10.0.0.5/live?password=a@secret",
        "rtsp://admin:secret@door.local/live?mail=a@example.org",
        "rtsp://admin:secret@door/a@b",
        "rtsp://admin:secret",
        "rtsp://admin:secret@10.0.0.5:99999/",
        "rtps://admin:secret@10.0.0.5/",
        "rtsp:/admin:secret@10.0.0.5/",
        "admin:secret@10.0.0.5/live",
        "file:///secret",
    ],
)
def test_ambiguous_urls_are_rejected_without_being_quoted(text):
    assert is_live(text)
    with pytest.raises(UsageError) as error:
        parse_camera_address(text)
    assert "secret" not in str(error.value)


@settings(derandomize=True, deadline=None)
@given(st.text(st.characters(codec="utf-8", exclude_characters="\0\r\n"), min_size=1))
def test_any_password_round_trips(password):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("DOOR", password)
        address = parse_camera_address("rtsp://admin:${DOOR}@10.0.0.5/live?key=${DOOR}")
    escaped = quote(password, "")
    assert address == parse_camera_address(f"rtsp://admin:{escaped}@10.0.0.5/live?key={escaped}")
    parts = urlsplit(address.to_url())
    assert (parts.hostname, unquote(parts.password), unquote(parts.query)) == ("10.0.0.5", password, f"key={password}")


def test_a_whole_url_may_come_from_the_environment(monkeypatch):
    with pytest.raises(UsageError, match="DOOR_URL is not set"):
        parse_camera_address("${DOOR_URL}")
    monkeypatch.setenv("DOOR_URL", "rtsp://a:b@door/1")
    assert parse_camera_address("${DOOR_URL}").to_url() == "rtsp://a:b@door/1"


def test_device_numbers_and_paths(monkeypatch):
    monkeypatch.setattr("sys.platform", "linux")
    assert str(parse_camera_address("2")) == str(parse_camera_address("/dev/video2")) == "/dev/video2"
