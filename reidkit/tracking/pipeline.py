"""Converts frames to tracks, one frame at a time, for files, cameras and a program's own frames."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import partial
from itertools import count

import numpy as np

from reidkit.errors import UsageError
from reidkit.media.frame import Frame
from reidkit.runtime.runner import Runner
from reidkit.tracking.track import Box, Track
from reidkit.tracking.view_hints import suggest_views
from reidkit.tracking.view_pipeline import ViewContext, ViewPipeline
from reidkit.tracking.views import NO_SPLIT, Grid, View, count_views, create_views, parse_split
from reidkit.tracking.zones import Zone, is_in_zone

VERSION = 6
"""Increment with any change that alters tracks, so that runs extract their files again."""


@dataclass(frozen=True)
class TrackingOptions:
    min_height: int | None = None
    """In pixels; by default a tenth of a view's height."""
    ignore: tuple[Zone, ...] = ()
    """People whose feet are inside one of these zones are not tracked."""
    crops: int = 4
    """The number of crops in a track."""
    live: bool = False
    """Process each frame synchronously, emit open tracks too, and subsample long paths."""
    skim: bool = False
    """Decode only a file's keyframes, and the intervals between those that differ."""
    split: Grid = NO_SPLIT
    """The columns and rows of a recording that holds several cameras."""
    fisheye: bool = False
    """Whether each of those cells is the image circle of a ceiling camera."""

    def __post_init__(self) -> None:
        object.__setattr__(self, "split", parse_split(self.split))
        if self.min_height is not None and not self.min_height >= 1:
            raise UsageError(f"min_height must be >= 1, got {self.min_height}")


class TrackingPipeline:
    """Tracks each view of a source. Boxes and zones refer to the source's frame.

    Unless `options.live` is set, it owns a detection thread, which `close` and the end of a `with` block join.
    """

    def __init__(
        self, detector: Runner, embedder: Runner, options: TrackingOptions | None = None, last_number: int = 0
    ) -> None:
        """Tracks are numbered from `last_number` + 1."""
        self.options = options = options or TrackingOptions()
        """Its zones may be replaced at any time."""
        self.is_overloaded = False
        """While this is set, frames are sampled every STABLE_STEP_S."""
        self.warnings: list[str] = []
        """After the first frame: a suggestion of `split` or `fisheye`, if the frame appears to need one."""
        numbers = count(last_number + 1)
        context = ViewContext(detector, embedder, options.min_height, options.crops, options.live, numbers)
        self._pipelines = [ViewPipeline(context) for _ in range(count_views(options.split, options.fisheye))]
        self.background = self._pipelines[0].scene
        self._views: Sequence[View] = ()
        self._size, self._time = (0, 0), 0.0
        self._executor: ThreadPoolExecutor | None = None

    def __enter__(self) -> "TrackingPipeline":
        return self

    def __exit__(self, *exception_info: object) -> None:
        self._join_thread()

    def update(self, frame: Frame) -> list[Track]:
        """Process the next frame. Most frames are skipped without a pixel conversion."""
        is_resized = (frame.width, frame.height) != self._size
        tracks = self.close() if is_resized or frame.time < self._time else []
        if is_resized:
            self._create_views(frame)
        self._time = frame.time
        if not (self._executor or self.options.live):
            self._executor = ThreadPoolExecutor(1, "detect")
        for index, view in enumerate(self._views):
            for track in self._pipelines[index].update(view.render_frame(frame), self._executor, self.is_overloaded):
                tracks.append(self._map_track(track, index))
        return tracks

    def get_visible_boxes(self) -> dict[int, Box]:
        """Each person's box in the latest frame, extrapolated from their last detection, by track number."""
        return {
            number: tuple(view.map_boxes(np.array([box]))[0].tolist())
            for view, pipeline in zip(self._views, self._pipelines, strict=False)
            for number, box in pipeline.get_visible_boxes().items()
        }

    def compress_images(self) -> None:
        """Keep the open tracks' crops as JPEG only, which trades a little time for most of their memory."""
        for pipeline in self._pipelines:
            pipeline.compress_images()

    def close(self) -> list[Track]:
        """End every track. More frames may follow, as after a camera's reconnection."""
        self._join_thread()
        return [
            self._map_track(track, index)
            for index, pipeline in enumerate(self._pipelines)
            for track in pipeline.close()
        ]

    def _join_thread(self) -> None:
        if self._executor:
            self._executor.shutdown()
            self._executor = None

    def _create_views(self, frame: Frame) -> None:
        if not self._views and len(self._pipelines) == 1 and (suggestion := suggest_views(frame)):
            self.warnings.append(suggestion)
        self._views = create_views(frame.width, frame.height, self.options.split, self.options.fisheye)
        self._size = frame.width, frame.height
        for view, pipeline in zip(self._views, self._pipelines, strict=True):
            pipeline.is_ignored = partial(self._is_ignored, view)

    def _is_ignored(self, view: View, box: Box) -> bool:
        if not view.owns_box(box):
            return True
        if not self.options.ignore:
            return False
        x, y = (view.map_points(np.array([(box[0] + box[2]) / 2, box[3]])) / self._size).tolist()
        return is_in_zone(x, y, self.options.ignore)

    def _map_track(self, track: Track, view_index: int) -> Track:
        path = np.hstack([track.path[:, :2], self._views[view_index].map_boxes(track.path[:, 2:])])
        return replace(track, path=path, view_index=view_index)
