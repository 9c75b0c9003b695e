"""Adding the tracks of files or of a run to a harvest."""

import base64
import logging
from dataclasses import asdict
from pathlib import Path
from typing import Any

from reidkit.files import compute_fingerprint
from reidkit.ingest import migrations
from reidkit.ingest.extraction import ExtractionJob
from reidkit.ingest.extractor import Extraction, TrackExtractor
from reidkit.ingest.source_resolver import has_grown_from, resolve_sources
from reidkit.media.content import Content
from reidkit.media.sources import VideoFile
from reidkit.reports.harvest_directory import HarvestDirectory, name_crops
from reidkit.reports.harvest_migrations import adopt_run
from reidkit.runs.cameras import CameraHints, group_cameras
from reidkit.runs.refresh import refresh_store
from reidkit.runtime.runner import Runner
from reidkit.store.rows import Source
from reidkit.store.store import Store

log = logging.getLogger(__name__)

MAX_STEM_BYTES = 80


def harvest_run(harvest: HarvestDirectory, store: Store, crop_count: int) -> None:
    """A track whose files have not been sorted follows its identity, if a decision or more footage has changed that."""
    store.copy_if_read_only()
    store.outputs.register_directory("harvest", harvest.directory)
    refresh_store(store)
    run_id = store.get_settings().run_id
    adopt_run(harvest.runs, run_id, store.directory)
    entry = harvest.runs.setdefault(run_id, {"prefix": run_id, "tracks": {}, "unwritten": {}})
    prefix, files_by_track, unwritten = entry["prefix"], entry["tracks"], {}
    with store.transaction(write=False):
        sources = store.sources.get_all()
        for sighting in store.sightings.iterate_all():
            if sighting.identity is None or sighting.open:
                continue
            person, files = f"{prefix[:6]}-identity{sighting.identity:05}", files_by_track.get(str(sighting.id))
            if files is None or (files and not files[0].startswith(person) and harvest.remove_unsorted_files(files)):
                recording_hash = compute_fingerprint(prefix, sources[sighting.video].id)
                camera_number = harvest.get_camera_number(sighting.camera)
                name_parts = person, recording_hash, sighting.track, camera_number
                crops = name_crops(*name_parts, store.tracks.get_crops(sighting.id, crop_count))
                unwritten[str(sighting.id)] = name_parts, list(crops)
        # The names are saved before the files are written, so that an erasure finds the files after a kill too.
        entry["unwritten"] |= {key: files for key, (_, files) in unwritten.items()}
        harvest.save_index()
        for key, (name_parts, files) in unwritten.items():
            harvest.write_crops(name_crops(*name_parts, store.tracks.get_crops(int(key), crop_count)))
            files_by_track[key] = files
            del entry["unwritten"][key]
    harvest.save_index()


def harvest_files(
    harvest: HarvestDirectory, extractor: TrackExtractor, jobs: list[ExtractionJob], embedder: Runner
) -> None:
    harvested_sources = [
        Source(entry["name"], Path(), content=Content(**entry["content"]), id=index)
        for index, entry in enumerate(harvest.recordings.values())
    ]
    harvested_names = resolve_sources([job.file for job in jobs], harvested_sources).keys()
    new_jobs = [
        job
        for job in jobs
        if job.file.name not in harvested_names and not migrations.is_harvested_in_format_1(harvest, job.file)
    ]
    if skipped_count := len(jobs) - len(new_jobs):
        log.info("Skipping %d video(s) harvested already", skipped_count)
    extractions = {job.file: extractor.resume_file(job) for job in new_jobs}
    pending_jobs = [job for job in new_jobs if not extractions[job.file]]
    extractor.extract_files(pending_jobs, lambda job, extraction: extractions.update({job.file: extraction}))
    results = {file: extraction for file, extraction in extractions.items() if extraction}
    camera_numbers = _assign_camera_numbers(harvest, [extraction.source for extraction in results.values()])
    for (file, extraction), camera_number in zip(results.items(), camera_numbers, strict=True):
        if extraction.source.content.sha256 not in harvest.recordings:  # Otherwise it is a copy.
            _add_recording(harvest, file, extraction, camera_number, embedder)
    harvest.save_index()
    extractor.delete_checkpoints()


def _assign_camera_numbers(harvest: HarvestDirectory, sources: list[Source]) -> list[int]:
    if not sources:
        return []
    entries = list(harvest.recordings.values())
    hints = [CameraHints(entry["name"], tuple(entry["size"]), base64.b64decode(entry["scene"])) for entry in entries]
    hints += [CameraHints(source.name, (source.width, source.height), source.scene) for source in sources]
    cameras = group_cameras(hints)
    numbers = {camera: entry["camera"] for camera, entry in zip(cameras, entries, strict=False)}
    return [
        numbers.get(camera) or numbers.setdefault(camera, harvest.get_camera_number(source.content.sha256))
        for camera, source in zip(cameras[len(entries) :], sources, strict=True)
    ]


def _add_recording(
    harvest: HarvestDirectory, file: VideoFile, extraction: Extraction, camera_number: int, embedder: Runner
) -> None:
    source, sha256 = extraction.source, extraction.source.content.sha256
    track_entries = _remove_earlier_versions(harvest, file, source)
    sorted_boxes = {tuple(entry["first"]) for entry in track_entries}
    harvested_ids = migrations.find_tracks_harvested_in_format_1(harvest, extraction, embedder)
    stem = Path(source.name).stem.encode()[:MAX_STEM_BYTES].decode(errors="ignore").lstrip(".@_$").replace("\\", "")
    for track_id, track in extraction.tracks.iterate_tracks():
        first_box = tuple(track.path[0, 1:].round(2).tolist())
        if track_id not in harvested_ids and first_box not in sorted_boxes:
            person = f"{stem}-{sha256[:8]}-track{track.number:05}"
            harvest.write_crops(crops := name_crops(person, sha256, track.number, camera_number, track.crops))
            track_entries.append({"first": first_box, "files": list(crops)})
    harvest.recordings[sha256] = {
        "name": source.name,
        "content": asdict(source.content),
        "size": (source.width, source.height),
        "scene": base64.b64encode(source.scene).decode(),
        "camera": camera_number,
        "tracks": track_entries,
    }


def _remove_earlier_versions(harvest: HarvestDirectory, file: VideoFile, source: Source) -> list[dict[str, Any]]:
    """Remove what `file` gave before it grew. Returns the entries of the tracks that the user has sorted."""
    sorted_entries = []
    for entry in harvest.recordings.values():
        if has_grown_from(file, source.content, Content(**entry["content"])):
            sorted_entries += [track for track in entry["tracks"] if not harvest.remove_unsorted_files(track["files"])]
            entry["tracks"] = []
    return sorted_entries
