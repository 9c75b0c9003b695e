"""The templates that the report, the ranked list, the evidence pack and the web app share."""

import base64
from collections.abc import Mapping
from datetime import datetime
from pathlib import Path

import jinja2

from reidkit.reports.timeline import format_duration
from reidkit.store.rows import Sighting, Source

TEMPLATE_DIRECTORY = Path(__file__).parent / "page"


def create_environment(*template_directories: Path) -> jinja2.Environment:
    """`template_directories` are searched before the shared templates."""
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader([*template_directories, TEMPLATE_DIRECTORY]),
        autoescape=True,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {
        "duration": format_duration,
        "count": format_count,
        "start_time": format_start,
        "timestamp": format_timestamp,
        "data_url": to_data_url,
    }
    return environment


def format_count(count: int, singular: str, plural: str = "") -> str:
    return f"{count:,} {singular if count == 1 else plural or singular + 's'}"


def format_start(sighting: Sighting, sources: Mapping[str, Source], with_zone: bool = True) -> str:
    """Format the clock time of the start, or else the time span in the video."""
    start_time = sources[sighting.video].to_clock_time(sighting.start_s)
    if start_time:
        return start_time.strftime("%Y-%m-%d %H:%M:%S %Z" if with_zone else "%Y-%m-%d %H:%M:%S").strip()
    return f"{format_duration(sighting.start_s)} \N{EN DASH} {format_duration(sighting.end_s)}"


def format_timestamp(epoch: float) -> str:
    return f"{datetime.fromtimestamp(epoch).astimezone():%Y-%m-%d %H:%M %Z}"


def to_data_url(jpeg: bytes) -> str:
    return "data:image/jpeg;base64," + base64.b64encode(jpeg).decode()
