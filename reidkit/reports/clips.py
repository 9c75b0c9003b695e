"""Transcoding a sighting to an H.264 clip and a still, with its box drawn in."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

import cv2
import numpy as np

from reidkit.media.excerpts import read_frames_between
from reidkit.media.frame import Frame
from reidkit.media.overrides import VideoOverrides
from reidkit.media.prefetch import prefetch_frames
from reidkit.reports.annotate import GREEN, MIN_HEIGHT, Label, draw_people, fit_size, write_video
from reidkit.reports.footage import find_footage
from reidkit.runtime.runner import Runner
from reidkit.store.rows import Sighting, Source
from reidkit.store.store import Store
from reidkit.tracking.boxes import compute_iou, compute_sizes, crop_box
from reidkit.tracking.track import interpolate_boxes
from reidkit.tracking.views import NO_SPLIT, ViewDetector, parse_split

MARGIN_S = 2.0
BLUR_SCORE, BLUR_FRAMES, BLUR_PADDING = 0.25, 5, 0.1
"""A detection scoring at least BLUR_SCORE is blurred for BLUR_FRAMES, padded by BLUR_PADDING of its height."""
CLOSEUP_WIDTH, CLOSEUP_HEIGHT, CLOSEUP_FPS = 384, 256, 10
CLOSEUP_ZOOM = 1.4
"""The least height of a closeup's region, as a multiple of the person's height."""
_FRAME_RATE_TOLERANCE = 0.9


class BystanderDetector:
    """Returns the boxes to blur: those in the whole frame, and those in each view of a split or fisheye source."""

    def __init__(self, runner: Runner, source: Source) -> None:
        options = source.read_options.get("options", {})
        self._runner = runner
        self._layouts = {(NO_SPLIT, False), (parse_split(options.get("split", NO_SPLIT)), bool(options.get("fisheye")))}

    def __call__(self, frame: Frame) -> np.ndarray:
        results = [
            ViewDetector(self._runner, frame.width, frame.height, *layout, 1 / 20)(frame) for layout in self._layouts
        ]
        return np.concatenate([boxes[scores >= BLUR_SCORE] for boxes, scores in results])


@dataclass
class Excerpt:
    """Footage of a source, with an optional track to draw. The constructors raise `NoFootageError` if it is missing."""

    file: Path
    file_start: float
    overrides: VideoOverrides
    span: tuple[float, float]
    """In seconds of the source."""
    sighting: Sighting | None = None
    path: np.ndarray = field(default_factory=lambda: np.empty((0, 6)))
    detector: BystanderDetector | None = None
    """Detects the people to blur, since strangers' boxes may not be stored."""
    other_paths: list[np.ndarray] = field(default_factory=list)
    """The stored paths of the other tracks, if those are blurred."""

    @classmethod
    def from_source(cls, run_directory: Path, source: Source) -> "Excerpt":
        file, file_start = find_footage(run_directory, source, [])
        return cls(file, file_start, VideoOverrides.from_mapping(source.read_options), (0, source.duration))

    @classmethod
    def from_sighting(
        cls, store: Store, source: Source, sighting: Sighting, blur_detector: Runner | None = None
    ) -> "Excerpt":
        file, file_start = find_footage(store.directory, source, [sighting.track])
        start_s, end_s = max(sighting.start_s - MARGIN_S, file_start), sighting.end_s + MARGIN_S
        span = start_s, min(end_s, max(source.duration, sighting.end_s)) if source.path else end_s
        overrides, path = VideoOverrides.from_mapping(source.read_options), store.tracks.get_path(sighting.id)
        detector = BystanderDetector(blur_detector, source) if blur_detector else None
        excerpt = cls(file, file_start, overrides, span, sighting, path, detector)
        for other in store.sightings.list_for_video(source.name) if blur_detector else ():
            is_concurrent = other.start_s <= end_s and sighting.start_s - MARGIN_S <= other.end_s
            if is_concurrent and other.id != sighting.id and len(path := store.tracks.get_path(other.id)):
                excerpt.other_paths.append(path)
        return excerpt

    def write(
        self, path: Path, start: float, end: float, max_side: int, preset: str = "superfast", max_fps: float = 60
    ) -> None:
        """Write seconds `start` to `end` of the source. The clip's timestamps begin at 0."""
        with prefetch_frames(self._read_frames(start, end, max_fps)) as frames:
            images = ((time - start, image) for time, image in self._render_frames(frames, max_side))
            write_video(path, images, 25, preset)

    def write_closeup(self, path: Path, start: float, end: float) -> None:
        """Write a small clip of a fixed region that contains the track from `start` to `end`."""

        def render_closeups(frames: Iterable[Frame]) -> Iterator[tuple[float, np.ndarray]]:
            for frame in frames:
                time, frame_size = frame.time + self.file_start, np.array([frame.width, frame.height])
                region = _compute_closeup_region(boxes, frame_size)
                scale = min(CLOSEUP_HEIGHT / (region[3] - region[1]), 1)
                image = frame.to_rgb(size := fit_size(frame, round(scale * frame_size.max()))).copy()
                ratios = np.tile(size / frame_size, 2)
                if (box := self._get_box(time)) is not None:
                    draw_people(image, frame, [(box, Label("", GREEN))])
                yield time - start, cv2.resize(crop_box(image, region * ratios), (CLOSEUP_WIDTH, CLOSEUP_HEIGHT))

        times = np.linspace(start, end, 10).tolist() if len(self.path) else []
        boxes = np.array([interpolate_boxes(self.path, time) for time in times]).reshape(-1, 4)
        with prefetch_frames(self._read_frames(start, end, CLOSEUP_FPS)) as frames:
            write_video(path, render_closeups(frames), CLOSEUP_FPS, "ultrafast")

    def read_still(self, time: float) -> np.ndarray:
        """Return the frame at `time`, at full size. Blurring also uses the detections of the preceding frames."""
        frames = list(self._read_frames(time - 0.3 * bool(self.detector), time, 60))[-BLUR_FRAMES:]
        return list(self._render_frames(frames, None))[-1][1]

    def _get_box(self, time: float) -> np.ndarray | None:
        is_visible = self.sighting and self.sighting.start_s - 0.02 <= time <= self.sighting.end_s + 0.02
        return interpolate_boxes(self.path, time) if is_visible and len(self.path) else None

    def _read_frames(self, start: float, end: float, max_fps: float) -> Iterator[Frame]:
        next_time = -np.inf
        for frame in read_frames_between(self.file, self.overrides, start - self.file_start, end - self.file_start):
            if frame.time >= next_time:
                next_time = frame.time + _FRAME_RATE_TOLERANCE / max_fps
                yield frame

    def _render_frames(self, frames: Iterable[Frame], max_side: int | None) -> Iterator[tuple[float, np.ndarray]]:
        recent_boxes: list[np.ndarray] = []
        label = Label(f"#{self.sighting.track}" if self.sighting else "", GREEN)
        for frame in frames:
            box = self._get_box(time := frame.time + self.file_start)
            image = frame.to_rgb(fit_size(frame, max_side, MIN_HEIGHT) if max_side else None).copy()
            if self.detector:
                recent_boxes = [*recent_boxes[1 - BLUR_FRAMES :], _exclude_target(self.detector(frame), box)]
                stored_boxes = [
                    interpolate_boxes(path, time)[None]
                    for path in self.other_paths
                    if path[0, 1] - 0.5 <= time <= path[-1, 1] + 0.5
                ]
                blur_boxes(image, frame, np.concatenate(recent_boxes + stored_boxes), box)
            yield time, image if box is None else draw_people(image, frame, [(box, label)])


def compute_frame_step(frame_interval_s: float, max_fps: float) -> float:
    """Return the seconds between the frames that `Excerpt.write` keeps."""
    return frame_interval_s * math.ceil(_FRAME_RATE_TOLERANCE / max_fps / frame_interval_s)


def _compute_closeup_region(boxes: np.ndarray, frame_size: np.ndarray) -> np.ndarray:
    """Return a box of the closeup's aspect ratio that lies inside the frame, and covers `boxes` if it can."""
    corners = boxes.reshape(-1, 2) if len(boxes) else np.array([[0, 0], frame_size])
    low, high, shape = corners.min(axis=0), corners.max(axis=0), np.array([CLOSEUP_WIDTH / CLOSEUP_HEIGHT, 1])
    height = max(1.1 * ((high - low) / shape).max(), CLOSEUP_ZOOM * compute_sizes(boxes)[:, 1].max(initial=8))
    size = min(height, (frame_size / shape).min()) * shape
    origin = ((low + high - size) / 2).clip(0, frame_size - size)
    return np.concatenate([origin, origin + size])


def _exclude_target(boxes: np.ndarray, target_box: np.ndarray | None) -> np.ndarray:
    if target_box is None or not len(boxes):
        return boxes
    iou = compute_iou(boxes, target_box[None])[:, 0]
    return boxes[(iou < iou.max()) | (iou < 0.3)]


def blur_boxes(image: np.ndarray, frame: Frame, boxes: np.ndarray, excluded_box: np.ndarray | None) -> None:
    """Pixelate `boxes` in place, except inside `excluded_box`. `image` is `frame` at any size."""
    scale = np.tile(np.divide(image.shape[1::-1], (frame.width, frame.height)), 2)
    excluded_pixels = None if excluded_box is None else crop_box(image, excluded_box * scale).copy()
    for box in (boxes + BLUR_PADDING * compute_sizes(boxes)[:, 1:] * [-1, -1, 1, 1]) * scale:
        region = crop_box(image, box)
        blocks = cv2.resize(region, (3, 6), interpolation=cv2.INTER_AREA)
        region[:] = cv2.resize(blocks, region.shape[1::-1], interpolation=cv2.INTER_NEAREST)
    if excluded_box is not None:
        crop_box(image, excluded_box * scale)[:] = excluded_pixels
