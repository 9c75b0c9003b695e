import os
import random
import time
from datetime import datetime, timedelta, timezone
from pathlib import Path
from zoneinfo import ZoneInfo

import pytest
from footage import create_quadrant_image, write_video

import reidkit
from reidkit.errors import UsageError
from reidkit.ingest.start_times import localize_start_times, parse_timezone
from reidkit.store.rows import Source

CHICAGO = ZoneInfo("America/Chicago")
CLOCK_CHANGE = datetime(2025, 11, 2, 7, tzinfo=timezone.utc)  # 02:00 CDT becomes 01:00 CST


@pytest.fixture
def set_machine_zone():
    with pytest.MonkeyPatch.context() as patch:
        yield lambda name: (patch.setenv("TZ", name), time.tzset())
    time.tzset()


def create_source(name, instant, duration=60.0, **fields):
    return Source(name, start=instant.astimezone(CHICAGO).replace(tzinfo=None, fold=0), duration=duration, **fields)


def localize(sources, zone=CHICAGO):
    localize_start_times(sources, {source.name: zone for source in sources})
    return [source.start for source in sources]


def test_pattern_with_wildcard_and_zone_gives_an_instant(cli, tmp_path, set_machine_zone):
    set_machine_zone("America/Chicago")
    write_video(Path("in/2025-11-02/18/door/30.00.mp4"), [create_quadrant_image()] * 2)
    assert cli("index", "in", "--out", "run", "--start-time", "%Y-%m-%d/%H/*/%M.%S").exit_code == 0
    set_machine_zone("Asia/Tokyo")
    [source] = reidkit.index("in", "run").sources.values()
    assert source.start.isoformat() == "2025-11-02T18:30:00-06:00"
    [source] = reidkit.index("in", "run", timezone="utc").sources.values()
    assert source.start.isoformat() == "2025-11-02T18:30:00+00:00"


@pytest.mark.parametrize("seed", range(20))
def test_continuous_recordings_through_the_repeated_hour(seed, set_machine_zone):
    set_machine_zone("America/Chicago")
    generator = random.Random(seed)
    duration = generator.choice([300, 421, 900, 1500, 3600])
    first_start = CLOCK_CHANGE - timedelta(seconds=7200 + generator.choice([0, 137]))
    expected = [first_start + timedelta(seconds=offset) for offset in range(0, 15_000, duration)]
    sources = [create_source(f"{index:03}", instant, duration) for index, instant in enumerate(expected)]
    assert localize(sources, CHICAGO if seed % 2 else None) == expected


@pytest.mark.parametrize("minutes", [-20, 40])
def test_timestamps_of_a_single_file_select_the_pass(tmp_path, minutes):
    expected = CLOCK_CHANGE + timedelta(minutes=minutes)
    (path := tmp_path / "a.mp4").touch()
    os.utime(path, (expected.timestamp() + 60,) * 2)
    assert localize([create_source("a", expected, path=path)]) == [expected]
    assert localize([create_source("a", expected, tagged_start=expected)]) == [expected]


def test_without_evidence_the_first_pass_is_taken_with_a_warning(caplog):
    assert localize([create_source("a", CLOCK_CHANGE)]) == [CLOCK_CHANGE - timedelta(hours=1)]
    assert "occurs twice" in caplog.text


@pytest.mark.parametrize("name", ["", "Europe", "Mars/Olympus", "../zone", "+01:00"])
def test_unknown_zone_is_refused(name):
    with pytest.raises(UsageError, match="unknown time zone"):
        parse_timezone(name)
