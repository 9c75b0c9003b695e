"""The job that extracts the tracks of a file or of one segment."""

from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

from reidkit.errors import ReidkitError
from reidkit.ingest.jobs import Job, ProgressCallback
from reidkit.ingest.mot_files import read_mot_file
from reidkit.matching.sightings import FramePipeline
from reidkit.media.content import Content
from reidkit.media.footage import Footage
from reidkit.media.sources import VideoFile
from reidkit.media.video import WHOLE_FILE, VideoSegment
from reidkit.runtime.pipeline_models import Models
from reidkit.tracking.background import BackgroundModel
from reidkit.tracking.external import ExternalTracker
from reidkit.tracking.pipeline import TrackingOptions
from reidkit.tracking.skimming import Skimmer
from reidkit.tracking.track import Track


@dataclass(frozen=True)
class FootageSummary:
    """What decoding a file or a segment established, apart from its tracks."""

    duration: float
    frame_count: int
    width: int
    height: int
    warnings: list[str]
    damaged_frame_count: int
    keyframe_s: float
    scene: bytes
    tagged_start: datetime | None
    content: Content
    """Empty for a segment."""


@dataclass(frozen=True)
class ExtractionJob(Job):
    options: TrackingOptions
    segment: VideoSegment = WHOLE_FILE
    mot_path: Path | None = None
    """A MOTChallenge file with the tracks of the whole video, which replace detection and tracking."""

    @property
    def size(self) -> int:
        first, last = self.segment
        return (last.position if last else self.file.size) - (first.position if first else 0)

    def execute(self, models: Models, progress: ProgressCallback) -> tuple[FootageSummary, list[Track]]:
        if self.mot_path:
            return self._embed_mot_tracks(self.mot_path, models, progress)
        pipeline = FramePipeline(models, self.options)
        skimmer = Skimmer(models.detector, self.options.min_height) if self.options.skim else None
        with pipeline.tracking, self.open_frames(models, progress, self.segment, skimmer) as (footage, frames):
            tracks = [event.track for frame in frames for event in pipeline.update(frame)]
            tracks += [event.track for event in pipeline.close()]
        return self._build_result(footage, tracks, pipeline.tracking.background, pipeline.tracking.warnings)

    def _embed_mot_tracks(
        self, mot_path: Path, models: Models, progress: ProgressCallback
    ) -> tuple[FootageSummary, list[Track]]:
        boxes_by_frame, tracks = read_mot_file(mot_path), []
        last_frames = {track_id: index for index in sorted(boxes_by_frame) for track_id in boxes_by_frame[index]}
        tracker = ExternalTracker(models.embedder, self.options.crops, self.options.min_height, self.options.ignore)
        with self.open_frames(models, progress) as (footage, frames):
            for frame in frames:
                tracker.update(frame, boxes := boxes_by_frame.get(frame.index, {}))
                tracks += tracker.close_tracks(track_id for track_id in boxes if last_frames[track_id] == frame.index)
        if (last_frame := max(last_frames.values(), default=-1) + 1) > footage.frame_count and not footage.is_damaged:
            raise ReidkitError(
                f"{mot_path} has boxes in frame {last_frame}, and the video has {footage.frame_count} frames"
            )
        return self._build_result(footage, tracks + tracker.close_tracks(), tracker.scene, [])

    def _build_result(
        self, footage: Footage, tracks: list[Track], scene: BackgroundModel, warnings: list[str]
    ) -> tuple[FootageSummary, list[Track]]:
        summary = FootageSummary(
            footage.duration,
            footage.frame_count,
            footage.width,
            footage.height,
            footage.stream_warnings + warnings,
            footage.damaged_frame_count,
            footage.keyframe_s,
            scene.to_bytes(),
            footage.start,
            compute_content(self.file, footage) if self.segment == WHOLE_FILE else Content(),
        )
        return summary, sorted(tracks, key=lambda track: track.number)


def compute_content(file: VideoFile, footage: Footage) -> Content:
    """All packets of `footage` must have been read."""
    try:
        return footage.packet_hash.to_content(file.size, file.version, file.compute_sha256())
    except OSError as error:
        raise ReidkitError(error.strerror or str(error)) from None
