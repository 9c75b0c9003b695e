"""Identifying files with stored recordings by content, whatever their present names."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from contextlib import suppress

from reidkit.media.content import Content
from reidkit.media.sources import VideoFile, starts_with
from reidkit.store.rows import Source


def resolve_sources(files: Sequence[VideoFile], sources: Iterable[Source]) -> dict[str, Source]:
    """By file name, the source with the same content. A source is assigned to one file only, so copies stay distinct.

    A file is hashed only if it has been modified or moved, and has the size of a stored recording.
    """
    hashed_sources = [source for source in sources if source.content.sha256]
    by_version = {(source.path, source.content.version): source for source in hashed_sources}
    resolved = {file.name: by_version[key] for file in files if (key := (file.path, file.version)) in by_version}
    resolved_ids = {source.id for source in resolved.values()}
    unresolved: dict[int, dict[str, list[Source]]] = defaultdict(lambda: defaultdict(list))  # by size and hash
    for source in hashed_sources:
        if source.id not in resolved_ids:
            unresolved[source.content.size][source.content.sha256].append(source)
    for file in files:
        if file.name not in resolved and file.size in unresolved:
            with suppress(OSError):  # The file's job reports the cause.
                if candidates := unresolved[file.size][file.compute_sha256()]:
                    best = max(candidates, key=lambda source: (source.path == file.path, source.name == file.name))
                    candidates.remove(best)
                    resolved[file.name] = best
    return resolved


def has_grown_from(file: VideoFile, content: Content, earlier: Content) -> bool:
    """Whether `file`, which holds `content`, starts with all packets of the recording `earlier`."""
    return earlier.head == content.head and earlier.packets <= content.packets and starts_with(file.path, earlier)
