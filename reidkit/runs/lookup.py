"""Resolving a user's references to videos and tracks."""

import re
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path

from reidkit.directories import format_path
from reidkit.errors import UsageError
from reidkit.media.sources import to_absolute_path
from reidkit.store.directory import lock_run
from reidkit.store.rows import Sighting, Source
from reidkit.store.store import Store

MAX_LISTED_NAMES = 5


@contextmanager
def open_for_writing(directory: Path) -> Iterator[Store]:
    """Exclude other writers. A live run is not locked: it holds its lock for weeks, and expects concurrent changes."""
    with Store(directory) as store, nullcontext() if store.get_settings().kind == "live" else lock_run(directory):
        yield store


def require_keep_unknown(store: Store) -> None:
    if not store.sources.any_keep_unknown():
        raise UsageError(
            f"{store.directory}: holds only its own gallery's people; use 'reidkit index', or match with --keep-unknown"
        )


def find_sources(store: Store, video: str) -> list[Source]:
    """`video` is a name in the run, a path, or the last parts of a name."""
    name = format_path(video).replace("\\", "/") if video.isascii() else format_path(video)
    if source := store.sources.find_by_name(format_path(video)) or store.sources.find_by_name(name):
        return [source]
    sources, path = store.sources.get_all().values(), to_absolute_path(video)
    by_path = [source for source in sources if source.path == path and source.has_footage]
    return by_path or [source for source in sources if source.name.endswith(f"/{name}")]


def parse_track_reference(store: Store, reference: str) -> tuple[Source, int]:
    """Return the source and the track number of `VIDEO#TRACK`."""
    if not (match := re.fullmatch(r"(.*)#(\d{1,15})", reference.strip(), re.DOTALL)):
        raise UsageError(f"{reference!r} is no track; give its video and number, as in door.mp4#3")
    if len(sources := find_sources(store, match[1])) != 1:
        names = [source.name for source in sources] or list(store.sources.get_all())
        listing = ", ".join(names[:MAX_LISTED_NAMES]) + ", ..." * (len(names) > MAX_LISTED_NAMES)
        problem = "several videos fit" if sources else "no video is called"
        raise UsageError(f"{store.directory}: {problem} {match[1]!r}; it has {listing}")
    return sources[0], int(match[2])


def find_track(store: Store, reference: str) -> Sighting:
    """Resolve `VIDEO#TRACK` to a track that has stored crops."""
    source, number = parse_track_reference(store, reference)
    track_id = store.tracks.find_id(source, number)
    if not (track_id and store.tracks.get_crops(track_id, 1) and (sighting := store.sightings.get(track_id))):
        hint = "" if source.keep_unknown else "; strangers' are kept only with --keep-unknown"
        raise UsageError(f"{store.directory}: no crops of track {number} in {source.name}{hint}")
    return sighting
