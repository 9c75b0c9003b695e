"""The stills and clips that a live run keeps of its named sightings."""

import time
from contextlib import suppress

from reidkit.files import PARTIAL_PREFIX
from reidkit.store.directory import EVIDENCE_DIRECTORY, get_evidence_path
from reidkit.store.store import Store

MAX_PARTIAL_AGE_S = 3600.0


def remove_stale_evidence(store: Store) -> None:
    """Delete the files of sightings that expired, were erased or lost their name. A rejected one's stay, for undo."""
    # A file is written only after its sighting is stored, so the files are listed before the store is read.
    if not (paths := list((store.directory / EVIDENCE_DIRECTORY).glob("*"))):
        return
    with store.transaction(write=False):
        stems = {get_evidence_path(store.directory, *track, "").name for track in store.names.list_named_tracks()}
    for path in paths:
        with suppress(FileNotFoundError):
            is_partial = path.name.startswith(PARTIAL_PREFIX)
            if path.stat().st_mtime < time.time() - MAX_PARTIAL_AGE_S if is_partial else path.stem not in stems:
                path.unlink()
