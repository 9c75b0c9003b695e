"""Conditions of a camera's footage that make names unreliable, and may explain a missing sighting."""

from collections.abc import Iterable, Mapping

from reidkit.tracking.track import Track

MIN_HEIGHT = 48
MIN_VISIBLE_FRACTION = 0.7
MAX_NOISE = 0.2
MIN_TRACK_FRACTION = 0.5
"""A warning is reported for a camera if it applies to at least this fraction of its tracks."""

_MESSAGES = {
    "small": f"are too small to name well (under {MIN_HEIGHT} pixels tall); use a closer or sharper view",
    "cut": "are cut off, so only part of the body is compared; photos from this camera help",
    "noisy": "are too noisy or too dark to name well; add light",
    "grey": "are in grey, so clothes are compared without colour; photos from this camera help",
}


def list_quality_warnings(track: Track) -> list[str]:
    view = track.visibility
    conditions = (
        0 < view.height < MIN_HEIGHT,
        view.visible_fraction < MIN_VISIBLE_FRACTION,
        view.noise > MAX_NOISE,
        view.is_gray,
    )
    return [name for name, applies in zip(_MESSAGES, conditions, strict=True) if applies]


def count_quality_warnings(counts: dict[str, int], track: Track) -> None:
    for name in list_quality_warnings(track):
        counts[name] = counts.get(name, 0) + 1


def describe_quality_warnings(track_count: int, counts: Iterable[Mapping[str, int]]) -> list[str]:
    """A message for each warning that applies to most of a camera's tracks. `counts` has one item per recording."""
    counts = list(counts)
    totals = {name: sum(recording_counts.get(name, 0) for recording_counts in counts) for name in _MESSAGES}
    return [
        f"{min(total, track_count):,} of {track_count:,} track(s) {_MESSAGES[name]}"
        for name, total in totals.items()
        if total >= max(MIN_TRACK_FRACTION * track_count, 1)
    ]
