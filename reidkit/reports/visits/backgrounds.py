"""An image of each camera's scene without its people, on which the heat map is drawn."""

import logging
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path

import av
import cv2
import numpy as np

from reidkit.errors import ReidkitError
from reidkit.files import PARTIAL_PREFIX, compute_fingerprint, write_atomically
from reidkit.media.excerpts import sample_frames
from reidkit.media.overrides import VideoOverrides
from reidkit.media.photo import to_jpeg
from reidkit.reports.footage import NoFootageError, find_footage
from reidkit.store.directory import BACKGROUNDS
from reidkit.store.rows import Source
from reidkit.store.store import Store
from reidkit.tracking import background as thumbnails
from reidkit.tracking.track import interpolate_boxes

log = logging.getLogger(__name__)

MAX_WIDTH, FRAME_COUNT = 640, 9
BOX_MARGIN = 0.2
"""Each box is masked with this fraction of its width added on every side."""
TRACK_MARGIN_S = 1.0
"""A track's first and last boxes are masked for this long before and after it."""
MAX_ATTEMPTS = 3
"""How many of a camera's recordings are tried."""


def create_missing_backgrounds(store: Store) -> None:
    for sources in group_sources_by_camera(store.sources.list_all()).values():
        create_background(store, sources)


def create_background(store: Store, sources: Sequence[Source]) -> None:
    """Decode a few frames of one camera's `sources`, unless it has a cached background or no footage.

    If they cannot be decoded, the scene thumbnail is cached, so that no later call tries again.
    """
    if any(_get_cache_path(store, source).is_file() for source in sources):
        return
    damaged_source = None
    with suppress(OSError):
        for source in [source for source in sources if source.path and source.keep_unknown][:MAX_ATTEMPTS]:
            try:
                with write_atomically(_get_cache_path(store, source)) as partial_path:
                    partial_path.touch()  # in a read-only run, fail before decoding
                    partial_path.write_bytes(to_jpeg(_compute_background(store, source)))
                return
            except (ReidkitError, av.FFmpegError) as error:
                log.debug("%s: no background: %s", source.name, error)
                damaged_source = damaged_source if isinstance(error, NoFootageError) else source
        if damaged_source and (thumbnail := read_background(store, sources)):
            with write_atomically(_get_cache_path(store, damaged_source)) as partial_path:
                partial_path.write_bytes(thumbnail)


def remove_unused_backgrounds(store: Store) -> None:
    used_paths = {_get_cache_path(store, source) for source in store.sources.list_all()}
    for path in set((store.directory / BACKGROUNDS).glob("*.jpg")) - used_paths:
        if not path.name.startswith(PARTIAL_PREFIX):
            path.unlink(missing_ok=True)


def group_sources_by_camera(sources: Iterable[Source]) -> dict[str, list[Source]]:
    """Each camera's readable sources. Those with footage come first, and the longest of them first."""
    cameras: dict[str, list[Source]] = {}
    for source in sorted(sources, key=lambda source: (not source.has_footage, -source.duration)):
        if source.width and source.height:
            cameras.setdefault(source.camera, []).append(source)
    return cameras


def read_background(store: Store, sources: Sequence[Source]) -> bytes | None:
    """Return a JPEG: the cached background of one camera's `sources`, or else their stored scene thumbnail."""
    for source in sources:
        with suppress(OSError):
            return _get_cache_path(store, source).read_bytes()
    for source in sources:
        if source.scene:
            rgb = np.frombuffer(source.scene, np.uint8).reshape(thumbnails.ROWS, thumbnails.COLUMNS, 3)
            return to_jpeg(_inpaint_mask(rgb, rgb[..., 0] == 0))
    return None


def _get_cache_path(store: Store, source: Source) -> Path:
    key = compute_fingerprint(source.id, source.content.sha256, source.extraction_fingerprint)
    return store.directory / BACKGROUNDS / f"{key}.jpg"


def _compute_background(store: Store, source: Source) -> np.ndarray:
    """The median of each pixel over the frames in which no track covers it. Erased tracks are masked too."""
    file, _ = find_footage(store.directory, source, [])
    overrides, scale = VideoOverrides.from_mapping(source.read_options), min(MAX_WIDTH / source.width, 1)
    size = max(round(source.width * scale), 1), max(round(source.height * scale), 1)
    paths = [path for _, path in store.tracks.iterate_paths(source)]
    paths += [tombstone.path for tombstone in store.tombstones.list_for_source(source) if len(tombstone.path)]
    samples = []
    for frame in sample_frames(file, overrides, (np.arange(FRAME_COUNT) + 0.5) / FRAME_COUNT * source.duration):
        sample, time_s = frame.to_rgb(size).clip(1), frame.time
        for path in paths:
            if path[0, 1] - TRACK_MARGIN_S <= time_s <= path[-1, 1] + TRACK_MARGIN_S:
                box = interpolate_boxes(path, time_s) * scale
                margins = BOX_MARGIN * (box[2] - box[0]) * np.array([-1, -1, 1, 1])
                left, top, right, bottom = (box + margins).round().clip(0).astype(int)
                sample[top:bottom, left:right] = 0
        samples.append(sample)
    if not samples:
        raise ReidkitError("no frame could be decoded")
    median = thumbnails.compute_masked_median(samples)
    return _inpaint_mask(median, median[..., 0] == 0)


def _inpaint_mask(rgb: np.ndarray, mask: np.ndarray) -> np.ndarray:
    return cv2.inpaint(np.ascontiguousarray(rgb), mask.astype(np.uint8), 3, cv2.INPAINT_TELEA)
