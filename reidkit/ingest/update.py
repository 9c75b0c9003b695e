"""Updating a run from a list of files: which must be read, and what happens to the earlier results.

Stored results are deleted only when their replacement is committed, or on request.
"""

import logging
import os
import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from pathlib import Path, PurePosixPath

from reidkit.errors import UsageError
from reidkit.files import compute_fingerprint
from reidkit.ingest import migrations
from reidkit.ingest.extraction import ExtractionJob
from reidkit.ingest.extractor import Extraction, TrackExtractor
from reidkit.ingest.mot_files import find_mot_file
from reidkit.ingest.options import Overrides, RunOptions, resolve_footage_options
from reidkit.ingest.source_resolver import has_grown_from, resolve_sources
from reidkit.ingest.start_times import localize_start_times, parse_timezone
from reidkit.matching import parameters
from reidkit.media.clock import parse_start_time
from reidkit.media.sources import VideoFile, is_unchanged
from reidkit.runs.cameras import assign_cameras, find_configured_camera
from reidkit.runs.recordings import KEY_STRIDE, Recording
from reidkit.runs.writer import RunWriter
from reidkit.store.rows import Source

log = logging.getLogger(__name__)

INTERIM_INTERVAL_S = 30.0
MAX_INTERIM_FRACTION = 0.03
"""A long run commits interim results, but spends at most this fraction of its time on that."""
_NO_START_TIME = "its name holds no time like "


class RunUpdate:
    def __init__(
        self,
        writer: RunWriter,
        extractor: TrackExtractor,
        source_paths: Sequence[Path],
        files: Sequence[VideoFile],
        run_options: RunOptions,
        overrides: Overrides,
        is_index: bool,
    ) -> None:
        """`files` are the recordings in `source_paths`, which are absolute."""
        self._writer, self._store, self._extractor = writer, writer.store, extractor
        self._source_paths, self._run_options, self._overrides = set(source_paths), run_options, overrides
        self._files = {file.name: file for file in files}
        sources = self._store.sources.list_all()
        matched = resolve_sources(files, sources)
        self._source_ids = {name: source.id for name, source in matched.items()}
        """By file name, the id of its stored results."""
        if is_index:  # Its other sources may be unrelated footage.
            sources = [*filter(self._is_in_source_paths, sources), *matched.values()]
        self._options = resolve_footage_options(files, matched, sources, overrides)
        self._configured_starts = {
            name: parse_start_time(options.start_time, self._files[name].path)
            for name, options in self._options.items()
            if options.start_time
        }
        self._extractions: dict[str, Extraction] = {}
        """By file name, the results that have not been committed in their final form."""

    def check_takeover(self) -> None:
        """Other source paths may take over a run only if they contain its videos, at their old or a new location."""
        sources = self._list_unclaimed(self._store.sources.list_all())
        moved_sources = sources if self._source_ids else migrations.list_moved_sources(sources, self._files)
        moved_ids = {source.id for source in moved_sources if not os.path.lexists(source.path or "")}
        for source in sources:
            if source.has_footage and not self._is_in_source_paths(source) and source.id not in moved_ids:
                raise UsageError(
                    f"{self._store.directory}: holds results for {source.name}, which is not among these sources; "
                    "choose another --out, or give its source too"
                )

    def execute(self, prune: bool, on_interim_commit: Callable[[], object]) -> None:
        """Read the files that have no valid results, and commit."""
        for name, start in self._configured_starts.items():
            if not start:
                log.warning("%s: %s%r", name, _NO_START_TIME, self._options[name].start_time)
        jobs = self._list_pending_jobs()
        remaining_count, interim_time = len(jobs), time.monotonic() + INTERIM_INTERVAL_S
        self._store_progress(remaining_count, len(jobs))

        def handle_extraction(job: ExtractionJob, extraction: Extraction) -> None:
            nonlocal interim_time, remaining_count
            self._extractions[job.file.name] = extraction
            remaining_count -= 1
            if remaining_count and (start_time := time.monotonic()) > interim_time:
                self._commit()
                self._store_progress(remaining_count, len(jobs))
                on_interim_commit()
                elapsed_s = time.monotonic() - start_time
                interim_time = time.monotonic() + max(INTERIM_INTERVAL_S, elapsed_s / MAX_INTERIM_FRACTION)

        self._extractor.extract_files(jobs, handle_extraction)
        self._warn_about_missing_footage(self._commit(prune))
        self._store_progress(0, 0)
        self._extractor.delete_checkpoints()

    def _is_in_source_paths(self, source: Source) -> bool:
        return bool(source.path and not self._source_paths.isdisjoint([source.path, *source.path.parents]))

    def _store_progress(self, remaining_count: int, total_count: int) -> None:
        if list(self._store.get_settings().unread) != [remaining_count, total_count]:
            with self._store.transaction():
                self._store.put_settings(unread=[remaining_count, total_count])

    def _list_pending_jobs(self) -> list[ExtractionJob]:
        sources, jobs = {source.id: source for source in self._store.sources.list_all()}, []
        for name, file in self._files.items():
            options, source = self._options[name], sources.get(self._source_ids.get(name, 0))
            mot_path = find_mot_file(Path(options.tracks), file.path) if options.tracks else None
            job = ExtractionJob(file, options.to_video_overrides(), options.to_tracking_options(), mot_path=mot_path)
            is_valid = source is not None and self._is_valid(source, job)
            # Interim names of a source without its strangers are provisional, so its checkpoint takes precedence.
            if not (is_valid and source and source.keep_unknown) and (extraction := self._extractor.resume_file(job)):
                self._extractions[name], source, is_valid = extraction, extraction.source, True
            if not (is_valid and source):
                jobs.append(job)
                continue
            for note in source.notes:
                if not note.startswith(_NO_START_TIME):
                    log.warning("%s: %s", name, note)
        if skipped_count := len(self._files) - len(jobs):
            log.info("Skipping %d video(s) finished earlier", skipped_count)
        if count := sum(job.file.name in self._source_ids for job in jobs):
            log.info("Reading %d video(s) again: the models or options have changed, or strangers were not kept", count)
        return jobs

    def _is_valid(self, source: Source, job: ExtractionJob) -> bool:
        """Whether the stored `source` can stand for the result of `job`."""
        has_valid_names = (
            not self._run_options.keep_unknown
            and source.naming_fingerprint == self._compute_naming_fingerprint(job.file.name)
            and source.keep_boxes >= self._run_options.keep_boxes
        )
        has_valid_tracks = source.extraction_fingerprint == self._extractor.compute_fingerprint(job)
        return has_valid_tracks and (source.keep_unknown or has_valid_names)

    def _compute_naming_fingerprint(self, name: str) -> str:
        gallery, rate = self._writer.gallery, self._run_options.false_match_rate
        matcher_inputs = compute_fingerprint(parameters.VERSION, gallery.fingerprint, rate) if gallery else None
        return compute_fingerprint(matcher_inputs, find_configured_camera(self._options[name].camera, name))

    def _list_unclaimed(self, sources: Iterable[Source]) -> list[Source]:
        """The results that belong to none of the files."""
        claimed_ids = set(self._source_ids.values())
        return [source for source in sources if source.id not in claimed_ids and source.status == "done"]

    def _commit(self, prune: bool = False) -> list[Source]:
        """Returns the sources that belong to none of the files."""
        store, sources = self._store, {source.id: source for source in self._store.sources.list_all()}
        self._claim_earlier_versions(sources.values())
        present = [
            recording
            for number, file in enumerate(self._files.values(), 1)
            if (recording := self._build_recording(file, sources, number * KEY_STRIDE))
        ]
        absent = self._build_absent_recordings(self._list_unclaimed(sources.values()), present)
        pruned = [recording.source for recording in absent if prune and not recording.source.has_footage]
        absent = [recording for recording in absent if not prune or recording.source.has_footage]
        failed_names = [name for name in self._extractor.failures if name not in self._source_ids]
        _rename_duplicates(absent, {*failed_names, *(recording.source.name for recording in present)})
        with store.transaction():
            for source in [*pruned, *(source for source in sources.values() if source.status == "failed")]:
                store.sources.drop(source)
            previous_fingerprint = store.get_settings().file_options.get("camera_fingerprint", "")
        if pruned:
            self._writer.has_deleted_tracks = True
            log.info("Dropped the results of %d video(s) whose footage has gone", len(pruned))
        camera_fingerprint = assign_cameras([recording.source for recording in present + absent], previous_fingerprint)
        zones = {name: parse_timezone(options.timezone) for name, options in self._options.items()}
        localize_start_times([recording.source for recording in present + absent], zones)
        self._writer.write_recordings(present + absent)
        with store.transaction():
            for name in failed_names:
                source = Source(name, self._files[name].path, "failed", [self._extractor.failures[name]])
                store.sources.put(replace(source, read_options={"options": self._options[name].to_mapping()}))
            store.put_settings(
                file_options=store.get_settings().file_options | {"camera_fingerprint": camera_fingerprint}
            )
        self._source_ids |= {recording.source.name: recording.source.id for recording in present}
        while self._run_options.keep_unknown and self._extractions:  # The run now holds all of their tracks.
            self._extractions.popitem()[1].tracks.delete_checkpoints()
        return [recording.source for recording in absent]

    def _claim_earlier_versions(self, sources: Iterable[Source]) -> None:
        """A file that has grown replaces the results of its longest earlier version."""
        candidates = defaultdict(list)
        for source in sorted(self._list_unclaimed(sources), key=lambda source: -source.content.packets):
            candidates[source.content.head].append(source)
        for name, (new_source, _) in self._extractions.items():
            for source in candidates[new_source.content.head] if name not in self._source_ids else ():
                if has_grown_from(self._files[name], new_source.content, source.content):
                    self._source_ids[name] = source.id
                    candidates[source.content.head].remove(source)
                    break
        new_extractions = [extraction for name, extraction in self._extractions.items() if name not in self._source_ids]
        self._source_ids |= migrations.adopt_sources(
            self._store, self._list_unclaimed(sources), new_extractions, self._writer.embedder
        )

    def _build_recording(self, file: VideoFile, sources: dict[int, Source], first_key: int) -> Recording | None:
        """The file's newest results, or None if it has none."""
        options, previous = self._options[file.name], sources.get(self._source_ids.get(file.name, 0))
        if extraction := self._extractions.get(file.name):
            source = replace(extraction.source, keep_unknown=True, keep_boxes=True)
            if previous:
                source.id, source.annotated_name = previous.id, previous.annotated_name
                source.annotation_fingerprint = previous.annotation_fingerprint
            recording = Recording(source, extraction.tracks, first_key)
        elif previous:
            recording = Recording.from_store(self._store, previous)
        else:
            return None
        source = recording.source
        source.name, source.path, source.has_footage = file.name, file.path, True
        source.content = replace(source.content, version=file.version)
        source.error_message = self._extractor.failures.get(file.name, "")
        camera = find_configured_camera(options.camera, file.name)
        source.read_options = source.read_options | {"camera": camera, "options": options.to_mapping()}
        self._limit_retention(source, is_replaceable=not source.error_message)
        if not recording.has_final_names:
            source.naming_fingerprint = self._compute_naming_fingerprint(file.name)
        start = self._configured_starts.get(file.name)
        source.start = start or source.tagged_start
        has_stored_offset = previous and previous.start and previous.start.replace(tzinfo=None) == source.start
        if previous and has_stored_offset and not (options.timezone or "timezone" in self._overrides):
            source.start = previous.start  # This machine's zone may differ from that in which the run was made.
        source.notes = [note for note in source.notes if not note.startswith(_NO_START_TIME)]
        if options.start_time and not start:
            source.notes.append(f"{_NO_START_TIME}{options.start_time!r}")
        return recording

    def _build_absent_recordings(self, sources: list[Source], present: list[Recording]) -> list[Recording]:
        """Results of footage that has gone, or is not among the files."""
        recordings = [Recording.from_store(self._store, source) for source in sources]
        file_paths = {file.path for file in self._files.values()}
        for source in (recording.source for recording in recordings):
            path = source.path
            source.has_footage = bool(path and path not in file_paths and is_unchanged(path, source.content))
            self._limit_retention(source, is_replaceable=False)
        claimed_paths = {recording.source.path for recording in present}
        migrations.update_footage_flags((recording.source for recording in recordings), claimed_paths)
        return recordings

    def _limit_retention(self, source: Source, is_replaceable: bool) -> None:
        """A source that cannot be read again loses its strangers only if this command asks for that."""
        if is_replaceable or self._overrides.get("keep_unknown") is False:
            source.keep_unknown &= self._run_options.keep_unknown
        if is_replaceable or False in map(self._overrides.get, ("keep_unknown", "save_tracks", "save_video")):
            source.keep_boxes &= self._run_options.keep_boxes or source.keep_unknown

    def _warn_about_missing_footage(self, absent_sources: list[Source]) -> None:
        if sources := [source for source in absent_sources if not source.has_footage]:
            has_strangers = not self._run_options.keep_unknown and any(source.keep_unknown for source in sources)
            log.warning(
                "keeping the results of %d video(s) whose footage has gone, such as %s; --prune drops them%s",
                len(sources),
                sources[0].name,
                ", and --no-keep-unknown their strangers" * has_strangers,
            )


def _rename_duplicates(absent: list[Recording], used_names: set[str]) -> None:
    """An existing file keeps its name. Earlier results under that name get a suffix derived from their content."""
    for source in (recording.source for recording in absent):
        while source.name in used_names:
            path, suffix = (
                PurePosixPath(source.name),
                compute_fingerprint(source.content.sha256 or source.id, source.name),
            )
            source.name = str(path.with_name(f"{path.stem}~{suffix[:6]}{path.suffix}"))
        used_names.add(source.name)
