"""Uploaded photos, which are kept in memory only."""

import secrets
import threading
import time
from dataclasses import dataclass

import numpy as np

from reidkit.errors import UsageError
from reidkit.gallery.photos import MultiplePeopleError, find_person
from reidkit.media.frame import Frame
from reidkit.media.photo import decode_photo, limit_height
from reidkit.runtime.runner import Runner
from reidkit.tracking.boxes import compute_iou, crop_box
from reidkit.tracking.detector import TiledDetector
from reidkit.tracking.track import Box
from reidkit.web.services.workspace import NotFoundError, Workspace

MAX_UPLOADS, MAX_AGE_S, MAX_HEIGHT = 8, 3600.0, 2160
SAME_PERSON_IOU = 0.5


@dataclass(frozen=True, eq=False)
class Upload:
    id: str
    image: np.ndarray
    boxes: list[Box]
    """The prominent people from left to right, and then any others. For a crop, the box of the whole image."""
    prominent_count: int
    is_crop: bool
    created_at: float
    erasure_count: int

    def crop_person(self, index: int | None) -> np.ndarray:
        """`index` may be None if only one person is prominent."""
        if index is None and self.prominent_count > 1:
            raise UsageError("the photo shows several people; select one with 'person'")
        if not 0 <= (index or 0) < len(self.boxes):
            raise NotFoundError("there is no such person in this photo")
        return crop_box(self.image, self.boxes[index or 0])


class UploadCache:
    """Keeps the latest MAX_UPLOADS for MAX_AGE_S. Any erasure in the run invalidates them all."""

    def __init__(self, workspace: Workspace) -> None:
        self._workspace, self._uploads, self._lock = workspace, dict[str, Upload](), threading.Lock()

    def add(self, content: bytes) -> Upload:
        image, detector = limit_height(decode_photo(content), MAX_HEIGHT), self._workspace.get_detector()
        try:
            boxes = [box] if (box := find_person(image, detector)) else []
        except MultiplePeopleError as error:
            boxes = sorted(map(tuple, error.boxes.tolist()))
        is_crop, prominent_count = not boxes, len(boxes)
        if is_crop:
            boxes = [(0, 0, image.shape[1], image.shape[0])]
        else:
            boxes += exclude_known_boxes(detect_people(Frame.from_array(image), detector), boxes)
        erasure_count = self._remove_expired()
        upload = Upload(secrets.token_hex(8), image, boxes, prominent_count, is_crop, time.monotonic(), erasure_count)
        with self._lock:
            self._uploads = dict([*self._uploads.items(), (upload.id, upload)][-MAX_UPLOADS:])
        return upload

    def get(self, upload_id: str) -> Upload:
        self._remove_expired()
        if not (upload := self._uploads.get(upload_id)):
            raise NotFoundError("that photo is no longer available; upload it again")
        return upload

    def _remove_expired(self) -> int:
        """Return the run's count of erasures."""
        with self._workspace.open_reader() as store:
            erasure_count = store.decisions.count_erasures()
        with self._lock:
            self._uploads = {
                upload.id: upload
                for upload in self._uploads.values()
                if upload.erasure_count == erasure_count and time.monotonic() - upload.created_at < MAX_AGE_S
            }
        return erasure_count


def detect_people(frame: Frame, detector: Runner) -> list[Box]:
    """Return the boxes of confident detections from left to right."""
    detections = TiledDetector(detector, frame.width, frame.height)(frame)
    return sorted(map(tuple, detections.boxes[detections.is_confident].tolist()))


def exclude_known_boxes(boxes: list[Box], known_boxes: list[Box]) -> list[Box]:
    if not (boxes and known_boxes):
        return boxes
    max_ious = compute_iou(np.array(boxes), np.array(known_boxes)).max(axis=1)
    return [box for box, iou in zip(boxes, max_ious, strict=True) if iou < SAME_PERSON_IOU]
