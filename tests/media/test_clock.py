from datetime import datetime, timedelta, timezone
from itertools import pairwise
from pathlib import PurePath

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from reidkit.errors import UsageError
from reidkit.media.clock import Clock, parse_start_time, parse_tagged_start


@settings(derandomize=True, database=None, deadline=None)
@given(st.lists(st.none() | st.floats(-1e5, 1e5), min_size=1))
def test_time_starts_at_zero_and_strictly_increases(timestamps):
    times = list(map(Clock(0.04), timestamps))
    assert times[0] == 0 and all(earlier < later for earlier, later in pairwise(times))


def test_jitter_does_not_accumulate():
    assert list(map(Clock(0.1), [5.0, 5.2, 5.1, 5.3, None, 5.5]))[3:] == pytest.approx([0.3, 0.4, 0.5])


@pytest.mark.parametrize(
    ("text", "path"),
    [
        ("2025-03-01 14:30", "a.mp4"),
        ("%Y%m%d%H%M%S", "NVR_ch12_main_20250301143000_20250301150000.dav"),
        ("%Y-%m-%d/%H/%M.%S", "/copied/2026-01-01/2025-03-01/14/30.00.mp4"),
        ("%Y%m%d_%H%M%S", "/backup_20260101_000000/cam_20250301_143000.mp4"),
        ("%Y-%m-%d/%H/*/%M.%S", "/2025-03-01/14/camera 12/30.00.mp4"),
        ("*%Y%m%d*%H%M%S*.mp4", "a_20250301_ch1234_143000_b.mp4"),
        ("%Y%m%d*%H%M%S", "20250301143000.mp4"),
        ("%Y%m%d/cam*/*/%H%M", "20250301/cam1/main/1430.mp4"),
    ],
)
def test_configured_start(text, path):
    assert parse_start_time(text, PurePath(path)) == datetime(2025, 3, 1, 14, 30)


@pytest.mark.parametrize("text", ["yesterday", "14:30", "%H%M", "01/03/2025"])
def test_a_start_without_a_clear_date_is_refused(text):
    with pytest.raises(UsageError, match="cannot read the start time"):
        parse_start_time(text, PurePath("a.mp4"))


def test_wildcard_stays_within_a_path_component_and_is_limited():
    assert parse_start_time("%Y%m%d/*/%H%M", PurePath("20250301/door/main/1430.mp4")) is None
    with pytest.raises(UsageError, match="4 wildcards, got 5"):
        parse_start_time("%Y*%m*%d*%H*%M*%S", PurePath("a.mp4"))


def test_tagged_start():
    assert parse_tagged_start({"creation_time": "1970-01-01T00:00:00.000000Z"}) is None
    local = parse_tagged_start({"com.apple.quicktime.creationdate": "2025-03-01T14:30:00+0100"})
    assert local == datetime(2025, 3, 1, 14, 30, tzinfo=timezone(timedelta(hours=1)))
