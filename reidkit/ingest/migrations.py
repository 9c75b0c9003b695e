"""The migration steps for format 1 that need the footage, and therefore run when it is next read.

Format 1 stored no content hash, so its results are identified with a file by their tracks instead.
"""

import hashlib
from collections.abc import Collection, Iterable, Mapping
from contextlib import suppress
from pathlib import Path

from reidkit.ingest.extractor import Extraction
from reidkit.media.sources import VideoFile
from reidkit.reports.harvest_directory import HarvestDirectory
from reidkit.runs.recordings import StoredTracks, embed_stored_crops
from reidkit.runs.track_remapping import prepare_tracks, remap_tracks
from reidkit.runtime.runner import Runner
from reidkit.store.rows import Source
from reidkit.store.store import Store
from reidkit.store.tracks import NO_PATH
from reidkit.tracking.track import Crop, Track

END_BYTES = 1 << 18


def list_moved_sources(sources: Iterable[Source], file_names: Collection[str]) -> list[Source]:
    """The format-1 sources that may be among the files, since one has their name."""
    return [source for source in sources if not source.content.sha256 and source.name in file_names]


def adopt_sources(
    store: Store, sources: Iterable[Source], extractions: Iterable[Extraction], embedder: Runner
) -> dict[str, int]:
    """By file name, the id of the format-1 source whose people an extraction mostly shows at the same times."""
    candidates, adopted_ids = [source for source in sources if not source.content.sha256], {}
    for new_source, tracks in extractions if candidates else ():
        for source in candidates:
            is_plausible = source.path == new_source.path or source.name == new_source.name
            if is_plausible and new_source.frame_count >= source.frame_count:
                old_tracks, new_tracks = (
                    prepare_tracks(reader.iterate_tracks(embedder.fingerprint, with_crops=False), embedder)
                    for reader in (StoredTracks(store, source), tracks)
                )
                remapping = remap_tracks(old_tracks, new_tracks, embedder.card.calibration)
                found_ids = {old_id for old_ids in remapping.predecessor_ids.values() for old_id in old_ids}
                weights = [track.weight * (1 if old_id in found_ids else -2) for old_id, track in old_tracks.items()]
                if sum(weights) >= 0:
                    adopted_ids[new_source.name] = source.id
                    candidates.remove(source)
                    break
    return adopted_ids


def update_footage_flags(sources: Iterable[Source], claimed_paths: Collection[Path | None]) -> None:
    """A format-1 source has footage while its path exists, and no other recording has been read from there."""
    for source in sources:
        if not source.content.sha256:
            source.has_footage = bool(source.path and source.path.exists() and source.path not in claimed_paths)


def is_harvested_in_format_1(harvest: HarvestDirectory, file: VideoFile) -> bool:
    """Format 1 identified a video by a hash of its size and of both its ends."""
    if harvest.format_1_videos:
        with suppress(OSError), file.path.open("rb") as stream:
            head = stream.read(END_BYTES)
            stream.seek(max(0, file.size - END_BYTES))
            digest = hashlib.sha256(b"%d" % file.size + head + stream.read(END_BYTES))
            return digest.hexdigest()[:32] in harvest.format_1_videos
    return False


def find_tracks_harvested_in_format_1(harvest: HarvestDirectory, extraction: Extraction, embedder: Runner) -> set[int]:
    """The ids of the tracks that were harvested from a file of the same name before it grew, found by their crops."""
    source, old_tracks = extraction.source, dict[int, Track]()
    for video_hash, name in harvest.format_1_videos.items():
        is_same_name = Path(name).name == Path(source.name).name
        for directory in harvest.directory.glob(f"*-{video_hash[:8]}-track*") if is_same_name else ():
            paths = sorted(directory.glob(f"frame{'[0-9]' * 7}.jpg"))
            frame_s = source.duration / source.frame_count
            if crops := [Crop((int(path.stem[5:]) - 1) * frame_s, 1, path.read_bytes()) for path in paths]:
                vector = embed_stored_crops(embedder, [crops])[0]
                old_tracks[len(old_tracks)] = Track(0, crops[0].time, crops[-1].time, vector, 1, (), NO_PATH)
    new_tracks: Mapping[int, Track] = dict(extraction.tracks.iterate_tracks(with_crops=False)) if old_tracks else {}
    return set(remap_tracks(old_tracks, new_tracks, embedder.card.calibration).reused_ids)
