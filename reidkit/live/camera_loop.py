"""One camera inside a worker: its stream, run through the pipeline."""

import logging
import threading
import time
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from reidkit.errors import ReidkitError
from reidkit.gallery.loading import Gallery
from reidkit.live.camera import CameraConfig, CameraEvent, CameraPreview, CameraStatus, PreviewRequest
from reidkit.matching.sightings import FramePipeline, TrackEvent
from reidkit.media.frame import Frame
from reidkit.media.photo import to_jpeg
from reidkit.media.recorder import Clip, Recorder
from reidkit.media.stream import Stream
from reidkit.reports.annotate import GREEN, Label, draw_people, fit_size
from reidkit.runtime.pipeline_models import Models
from reidkit.tracking.parameters import LOST_TIMEOUT_S
from reidkit.tracking.pipeline import TrackingOptions
from reidkit.tracking.track import interpolate_boxes

log = logging.getLogger(__name__)

RETRY_S = 5.0
OVERLOAD_DELAY_S = 0.3
"""A camera that is this far behind samples fewer frames, which loses less than dropping seconds of them."""
CLIP_MARGIN_S, MAX_CLIP_S = 2.0, 45.0
PREVIEW_TOLERANCE_S = 0.01


@dataclass(frozen=True)
class CameraControl:
    """What the main process may change while a camera runs."""

    options: TrackingOptions
    preview_request: PreviewRequest | None


class CameraLoop:
    """Run `stream.receive` in one thread and `process_frames` in another. Both end once `stop` is set."""

    def __init__(
        self, config: CameraConfig, models: Models, publish: Callable[[CameraEvent], None], stop: threading.Event
    ) -> None:
        self.gallery: Gallery | None = None
        self.control = CameraControl(config.options, preview_request=None)
        self._config, self._models, self._publish, self._stop = config, models, publish, stop
        self._recorder = Recorder() if config.records_clips else None
        options = config.settings.get_stream_options(nvdec=models.nvdec)
        self.stream = stream = Stream(config.name, config.settings.url, stop, options, self._recorder)
        status = self._status = replace(config.status)
        stream.start_epoch, stream.received_count, stream.dropped_count = (
            status.start_epoch,
            status.received_count,
            status.dropped_count,
        )
        stream.connection_count = status.connection_count
        self._last_track_number, self._error_message = config.last_track_number, ""
        self._recent_frames: deque[Frame] = deque(maxlen=int(LOST_TIMEOUT_S) + 2)
        self._clip_starts: dict[int, float] = {}
        self._delays: deque[float] = deque()
        self._previews: deque[CameraPreview] = deque(maxlen=1)
        self._preview_time = 0.0

    def take_status(self) -> CameraStatus:
        """The current state, with the delays and the preview that no earlier call has returned."""
        return replace(
            self._status,
            problem=self._error_message or self.stream.error_message,
            start_epoch=self.stream.start_epoch,
            received_count=self.stream.received_count,
            dropped_count=self.stream.dropped_count,
            connection_count=self.stream.connection_count,
            delays=tuple(self._delays.popleft() for _ in range(len(self._delays))),
            preview=self._previews.pop() if self._previews else None,
        )

    def process_frames(self) -> None:
        """An error with this camera's frames is retried. Only a model that no longer works raises."""
        while not self._stop.is_set():
            try:
                return self._run_pipeline()
            except Exception as error:
                for model in (self._models.detector, self._models.embedder):
                    model(np.zeros((1, model.card.height, model.card.width, 3), np.uint8))
                error_message = str(error) if isinstance(error, ReidkitError) else repr(error)
                if error_message != self._error_message:
                    log.warning("%s: %s; trying again", self._config.name, error_message)
                self._error_message = error_message
            self._stop.wait(RETRY_S)

    def _run_pipeline(self) -> None:
        pipeline = FramePipeline(
            self._models, self.control.options, self.gallery, self._config.false_match_rate, self._last_track_number
        )

        def record_delay(delay_s: float) -> None:
            pipeline.tracking.is_overloaded = delay_s > OVERLOAD_DELAY_S
            self._delays.append(delay_s)

        status, recent = self._status, self._recent_frames
        try:
            for frame in self.stream.read_frames(record_delay):
                pipeline.sightings.gallery, pipeline.tracking.options = self.gallery, self.control.options
                if frame is None:
                    self._publish_events(pipeline.close())
                    recent.clear()
                    continue
                events = pipeline.update(frame)
                while pipeline.tracking.warnings:
                    log.warning("%s: %s", self._config.name, pipeline.tracking.warnings.pop())
                status.duration, status.width, status.height = frame.time, frame.width, frame.height
                status.frame_count += 1
                self._error_message = ""
                if frame.is_converted and (events or not recent or abs(frame.time - recent[-1].time) >= 1):
                    recent.append(frame)
                self._publish_events(events)
                self._update_preview(frame, pipeline)
            self._publish_events(pipeline.close())
        finally:
            self._publish_events(pipeline.sightings.abandon())

    def _publish_events(self, events: list[TrackEvent]) -> None:
        for event in events:
            self._last_track_number = max(self._last_track_number, event.track.number)
            self._publish(CameraEvent(self._config.name, event, self._encode_still(event), self._cut_clip(event)))

    def _update_preview(self, frame: Frame, pipeline: FramePipeline) -> None:
        request, now = self.control.preview_request, time.monotonic()
        if request and now - self._preview_time >= request.interval_s - PREVIEW_TOLERANCE_S:
            image, self._preview_time = frame.to_rgb(fit_size(frame, request.max_side)), now
            size = frame.width, frame.height
            self._previews.append(CameraPreview(self._status.frame_count, image, size, pipeline.get_visible_people()))

    def _encode_still(self, event: TrackEvent) -> bytes | None:
        """Somebody who is named only on leaving is no longer in the latest frame."""
        if event.kind != "opened" or not self._recent_frames:
            return None
        end_s = event.track.end
        frame = min(self._recent_frames, key=lambda frame: (frame.time > end_s, abs(frame.time - end_s)))
        box = interpolate_boxes(event.track.path, frame.time)
        return to_jpeg(draw_people(frame.to_rgb().copy(), frame, [(box, Label("", GREEN))]))

    def _cut_clip(self, event: TrackEvent) -> Clip | None:
        if not self._recorder:
            return None
        track, clip = event.track, None
        if event.kind == "opened":
            self._clip_starts[track.number] = max(track.start, track.end - Recorder.DEFAULT_DURATION_S) - CLIP_MARGIN_S
        start = self._clip_starts.get(track.number)
        if start is not None and (event.kind not in ("opened", "renewed") or track.end - start >= MAX_CLIP_S):
            del self._clip_starts[track.number]
            clip = None if event.kind == "retracted" else self._recorder.cut_clip(start, track.end + CLIP_MARGIN_S)
        self._recorder.keep_from = min(self._clip_starts.values(), default=None)
        return clip
