"""Extracting the tracks of files, with a checkpoint after each file or segment."""

import logging
import shutil
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass, field, replace
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np

from reidkit.errors import ReidkitError
from reidkit.ingest.checkpoints import SUFFIX, CheckpointData, CheckpointError, CheckpointSet
from reidkit.ingest.executor import Executor
from reidkit.ingest.extraction import ExtractionJob, FootageSummary, compute_content
from reidkit.ingest.fingerprints import compute_extraction_fingerprint
from reidkit.ingest.jobs import JobFailure
from reidkit.ingest.mot_files import hash_mot_file
from reidkit.ingest.segments import MIN_PROBE_BYTES, join_summaries, join_tracks, split_video
from reidkit.matching.quality_warnings import count_quality_warnings
from reidkit.matching.table import TrackTable, compute_displacement
from reidkit.media.content import Content
from reidkit.media.footage import describe_damaged_frames
from reidkit.media.video import WHOLE_FILE, Video, VideoSegment
from reidkit.runs.recordings import IdFilter
from reidkit.store.rows import Source
from reidkit.tracking.static_objects import is_static_object
from reidkit.tracking.track import Track

log = logging.getLogger(__name__)

_FILE_LABEL = "file"


@dataclass(frozen=True)
class ExtractedTracks:
    """A `TrackReader` over a file's checkpoints, which it loads one at a time. A track's id is its number."""

    checkpoints: CheckpointSet
    segment_labels: list[str]
    calibration: Mapping[str, float]
    crop_count: int

    def iterate_tracks(
        self, model_fingerprint: str = "", id_filter: IdFilter = None, with_crops: bool = True
    ) -> Iterator[tuple[int, Track]]:
        tracks: Iterable[Track]
        if self.segment_labels:
            segments = ((data.summary, data.tracks) for data in map(self.checkpoints.load, self.segment_labels))
            tracks = join_tracks(segments, self.calibration, self.crop_count)
        else:
            tracks = self.checkpoints.load(_FILE_LABEL).tracks
        for track in tracks:
            if (id_filter is None or id_filter(track.number)) and not is_static_object(track):
                yield track.number, track if with_crops else replace(track, crops=())

    def read_table(self, model_fingerprint: str) -> TrackTable | None:
        tracks = [track for _, track in self.iterate_tracks(with_crops=False)]
        displacements = np.array([compute_displacement(track.path) for track in tracks])
        return replace(TrackTable.from_tracks(tracks), displacements=displacements) if tracks else None

    def read_paths(self, track_ids: Collection[int]) -> dict[int, np.ndarray]:
        return {track_id: track.path for track_id, track in self.iterate_tracks(id_filter=track_ids.__contains__)}

    def read_view_indices(self) -> dict[int, int]:
        return {track_id: track.view_index for track_id, track in self.iterate_tracks() if track.view_index}

    def delete_checkpoints(self) -> None:
        self.checkpoints.delete([_FILE_LABEL, *self.segment_labels])


class Extraction(NamedTuple):
    source: Source
    tracks: ExtractedTracks


@dataclass
class _SegmentedFile:
    video: Video
    content: Content
    segments: list[VideoSegment]
    summaries: dict[VideoSegment, FootageSummary] = field(default_factory=dict)
    """Of the finished segments."""


class TrackExtractor:
    """Checkpoints in `directory` survive a kill, and last until `delete_checkpoints` is called."""

    def __init__(self, directory: Path, executor: Executor) -> None:
        self.failures: dict[str, str] = {}
        """The error message for each file that could not be read, by name."""
        self._directory, self._executor = directory, executor
        self._checkpoints: dict[str, CheckpointSet] = {}
        self._segmented_files: dict[str, _SegmentedFile] = {}
        self._hash_mot_file = cache(hash_mot_file)
        self._is_resuming = any(directory.glob(f"*{SUFFIX}"))
        if not self._is_resuming:
            self.delete_checkpoints()

    def compute_fingerprint(self, job: ExtractionJob) -> str:
        detector, embedder = self._executor.models.fingerprints
        if job.mot_path:
            detector = f"MOT {self._hash_mot_file(job.mot_path)}"
        return compute_extraction_fingerprint((detector, embedder), job.options, job.overrides)

    def resume_file(self, job: ExtractionJob) -> Extraction | None:
        """The result of `job`, if an interrupted command finished it."""
        with suppress(CheckpointError):
            if self._is_resuming:
                data = self._get_checkpoints(job).load(_FILE_LABEL)
                return self._build_extraction(job, data.summary, data.segment_labels)
        return None

    def extract_files(
        self, jobs: Sequence[ExtractionJob], on_extracted: Callable[[ExtractionJob, Extraction], None]
    ) -> None:
        """Each of `jobs` is for a whole file. A file that cannot be read is added to `failures`."""

        def finish_file(job: ExtractionJob, data: CheckpointData) -> None:
            self._get_checkpoints(job).save(_FILE_LABEL, data)
            extraction = self._build_extraction(job, data.summary, data.segment_labels)
            for note in extraction.source.notes:
                log.warning("%s: %s", job.file.name, note)
            on_extracted(job, extraction)

        def join_if_complete(job: ExtractionJob) -> None:
            if data := self._join_segments(job):
                finish_file(replace(job, segment=WHOLE_FILE), data)

        def handle_result(job: ExtractionJob, result: tuple[FootageSummary, list[Track]] | JobFailure) -> None:
            if isinstance(result, JobFailure):
                self._record_failure(job, result.error_message)
            elif job.segment == WHOLE_FILE:
                finish_file(job, CheckpointData(*result, []))
            elif job.file.name not in self.failures:
                self._get_checkpoints(job).save(_get_segment_label(job.segment), CheckpointData(*result, []))
                self._segmented_files[job.file.name].summaries[job.segment] = result[0]
                join_if_complete(job)

        def iterate_jobs() -> Iterator[ExtractionJob]:
            for job in sorted(jobs, key=lambda job: -job.size):
                self._get_checkpoints(job)  # The key is derived now, in case the file is deleted while it is read.
                if pending_segments := self._split_file(job):
                    yield from (replace(job, segment=segment) for segment in pending_segments)
                else:
                    join_if_complete(job)

        total_size = sum(job.size for job in jobs)
        self._executor.run(f"Reading {len(jobs):,} video(s)", iterate_jobs(), total_size, handle_result)

    def delete_checkpoints(self) -> None:
        shutil.rmtree(self._directory, ignore_errors=True)

    def _get_checkpoints(self, job: ExtractionJob) -> CheckpointSet:
        if job.file.name not in self._checkpoints:
            self._checkpoints[job.file.name] = CheckpointSet(self._directory, job.file, self.compute_fingerprint(job))
        return self._checkpoints[job.file.name]

    def _split_file(self, job: ExtractionJob) -> list[VideoSegment]:
        """The segments that have no checkpoint. A short file has the one segment `WHOLE`."""
        file = job.file
        if file.size < MIN_PROBE_BYTES or file.path.is_dir() or job.mot_path:
            return [WHOLE_FILE]
        try:
            with Video(file.path, job.overrides) as video:
                if not (segments := split_video(video, file.size)):
                    return [WHOLE_FILE]
            state = self._segmented_files[file.name] = _SegmentedFile(video, compute_content(file, video), segments)
        except ReidkitError:  # The job reports the cause.
            return [WHOLE_FILE]
        for segment in segments if self._is_resuming else ():
            with suppress(CheckpointError):
                state.summaries[segment] = self._get_checkpoints(job).load(_get_segment_label(segment)).summary
        if state.summaries:
            log.info("%s: resuming, with %d of %d segments finished", file.name, len(state.summaries), len(segments))
        return [segment for segment in segments if segment not in state.summaries]

    def _join_segments(self, job: ExtractionJob) -> CheckpointData | None:
        """None while a segment is pending, and for a file without frames."""
        state = self._segmented_files[job.file.name]
        if len(state.summaries) < len(state.segments):
            return None
        del self._segmented_files[job.file.name]
        summary = join_summaries([state.summaries[segment] for segment in state.segments])
        try:
            state.video.check_length(summary.duration, summary.frame_count)
        except ReidkitError as error:
            self._record_failure(job, str(error))
            return None
        warnings = list(dict.fromkeys(summary.warnings + state.video.stream_warnings))
        summary = replace(summary, warnings=warnings, content=state.content)
        return CheckpointData(summary, [], list(map(_get_segment_label, state.segments)))

    def _build_extraction(self, job: ExtractionJob, summary: FootageSummary, segment_labels: list[str]) -> Extraction:
        calibration = self._executor.models.embedder.card.calibration
        tracks = ExtractedTracks(self._get_checkpoints(job), segment_labels, calibration, job.options.crops)
        damage = [describe_damaged_frames(summary.damaged_frame_count)] if summary.damaged_frame_count else []
        source = Source(
            job.file.name,
            job.file.path,
            notes=summary.warnings + damage,
            duration=summary.duration,
            frame_count=summary.frame_count,
            width=summary.width,
            height=summary.height,
            extraction_fingerprint=self.compute_fingerprint(job),
            content=summary.content,
            scene=summary.scene,
            tagged_start=summary.tagged_start,
            read_options=asdict(job.overrides) | ({"keyframe_s": summary.keyframe_s} if summary.keyframe_s else {}),
        )
        for _, track in tracks.iterate_tracks():
            source.track_count += 1
            count_quality_warnings(source.quality_counts, track)
        return Extraction(source, tracks)

    def _record_failure(self, job: ExtractionJob, error_message: str) -> None:
        if job.file.name not in self.failures:
            log.error("%s: %s", job.file.name, error_message)
            self.failures[job.file.name] = error_message


def _get_segment_label(segment: VideoSegment) -> str:
    return "-".join(str(cut.position) if cut else "" for cut in segment)
