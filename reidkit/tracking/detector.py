"""Detects people in frames of one size."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

import cv2
import numpy as np

from reidkit.media.frame import Frame, Window
from reidkit.runtime.card import PADDING
from reidkit.runtime.runner import Runner, WindowRunner
from reidkit.tracking import parameters as p
from reidkit.tracking.boxes import compute_centers
from reidkit.tracking.tiles import Tile, plan_tiles
from reidkit.tracking.windows import Region, plan_regions

MAX_BATCH_TILES = 8
EDGE_TOLERANCE = 2
"""A box that is nearer to an edge of the input, in pixels, may be truncated."""


class Detections(NamedTuple):
    """The people in one image, by descending score."""

    boxes: np.ndarray
    """(N, 4): left, top, right, bottom, in pixels."""
    scores: np.ndarray
    """(N,): from 0 to 1."""

    @property
    def is_confident(self) -> np.ndarray:
        """Whether each score is high enough to start a track."""
        return self.scores >= p.CONFIDENT_SCORE

    def select(self, selection: np.ndarray) -> "Detections":
        """`selection` is a mask or an array of indices."""
        return Detections(self.boxes[selection], self.scores[selection])


def _concatenate_detections(parts: list[Detections]) -> Detections:
    return Detections(*map(np.concatenate, zip(*parts, strict=True))) if len(parts) > 1 else parts[0]


def _suppress_overlaps(candidates: Detections) -> Detections:
    rectangles = [(left, top, right - left, bottom - top) for left, top, right, bottom in candidates.boxes.tolist()]
    return candidates.select(np.asarray(cv2.dnn.NMSBoxes(rectangles, candidates.scores.tolist(), 0, p.NMS_IOU), int))


def _are_centered_in(boxes: np.ndarray, areas: list[Window]) -> np.ndarray:
    centers, corners = compute_centers(boxes)[:, None], np.array(areas)
    return ((centers >= corners[:, :2]) & (centers <= corners[:, 2:])).all(axis=2).any(axis=1)


def cut_tiles(frame: Frame, tiles: list[Tile]) -> dict[Tile, np.ndarray]:
    images = {size: frame.to_rgb(size) for size in {tile.scaled_size for tile in tiles}}
    return {tile: tile.crop_image(images[tile.scaled_size]) for tile in tiles}


class TiledDetector:
    """Detects people who are at least `min_height` pixels tall: by default, a tenth of `height`."""

    def __init__(
        self, runner: Runner, width: int, height: int, min_height: float | None = None, min_score: float = p.MIN_SCORE
    ) -> None:
        self.size = width, height
        self.min_height = min_height or height / 10
        self.tiles = plan_tiles(width, height, runner.card, self.min_height)
        self._runner, self._min_score = runner, min_score
        self._candidates: dict[Tile, Detections] = {}
        """In the pixels of each tile."""
        self._frame_candidates: dict[Tile, Detections] = {}

    def __call__(self, frame: Frame) -> Detections:
        return self.detect(cut_tiles(frame, self.tiles))

    def detect(
        self, tile_images: dict[Tile, np.ndarray], change_masks: Mapping[Tile, np.ndarray] | None = None
    ) -> Detections:
        """The people in the frame. Tiles that are not in `tile_images` keep their previous candidates.

        So may the parts of a tile that have not changed according to its mask in `change_masks`.
        """
        whole_images = dict(tile_images)
        if change_masks and isinstance(self._runner, WindowRunner):
            for tile, is_changed in change_masks.items():
                if self._detect_changes(self._runner, tile, tile_images[tile], is_changed):
                    del whole_images[tile]
        for tiles, batch in self._create_batches(whole_images):
            for tile, boxes, scores in zip(tiles, *self._runner(batch), strict=True):
                self._set_candidates(tile, Detections(boxes, scores).select(scores >= self._min_score))
        return _suppress_overlaps(_concatenate_detections(list(self._frame_candidates.values())))

    def _set_candidates(self, tile: Tile, candidates: Detections) -> None:
        self._candidates[tile], self._frame_candidates[tile] = candidates, self._map_to_frame(tile, *candidates)

    def _detect_changes(self, runner: WindowRunner, tile: Tile, image: np.ndarray, is_changed: np.ndarray) -> bool:
        """Returns False if the whole tile must be detected instead."""
        previous = self._candidates[tile]
        if not (regions := plan_regions(is_changed, _suppress_overlaps(previous).boxes, *image.shape[1::-1])):
            return False
        cores = [core for region in regions for core in region.cores]
        parts = [previous.select(~_are_centered_in(previous.boxes, cores))]
        for region in regions:
            if (candidates := self._detect_region(runner, image, region)) is None:
                return False
            parts.append(candidates)
        self._set_candidates(tile, _concatenate_detections(parts))
        return True

    def _detect_region(self, runner: WindowRunner, image: np.ndarray, region: Region) -> Detections | None:
        """None if a person may extend beyond the window."""
        (left, top, right, bottom), (height, width) = region.window, image.shape[:2]
        padding = 0, max(bottom - height, 0), 0, max(right - width, 0)
        window_image = cv2.copyMakeBorder(
            image[top:bottom, left:right], *padding, cv2.BORDER_CONSTANT, value=[PADDING] * 3
        )
        boxes, scores = runner.run_window(window_image)
        selection = scores >= self._min_score
        candidates = Detections(boxes[selection] + np.float32([left, top] * 2), scores[selection])
        candidates = candidates.select(_are_centered_in(candidates.boxes, region.cores))
        is_inner_edge = left > 0, top > 0, right < width, bottom < height
        clearances = (candidates.boxes[candidates.is_confident] - region.window) * (1, 1, -1, -1)
        return None if ((clearances < EDGE_TOLERANCE) & is_inner_edge).any() else candidates

    def _create_batches(self, tile_images: dict[Tile, np.ndarray]) -> Iterator[tuple[list[Tile], np.ndarray]]:
        tiles, shape = list(tile_images), (self._runner.card.height, self._runner.card.width, 3)
        for start in range(0, len(tiles), MAX_BATCH_TILES):
            batch_tiles = tiles[start : start + MAX_BATCH_TILES]
            if len(batch_tiles) == 1 and (image := tile_images[batch_tiles[0]]).shape == shape:
                yield batch_tiles, image[None]
                continue
            batch = np.full((len(batch_tiles), *shape), PADDING, np.uint8)
            for index, tile in enumerate(batch_tiles):
                height, width = tile_images[tile].shape[:2]
                batch[index, :height, :width] = tile_images[tile]
            yield batch_tiles, batch

    def _map_to_frame(self, tile: Tile, boxes: np.ndarray, scores: np.ndarray) -> Detections:
        """Boxes that touch an inner edge of the tile are dropped, since an adjacent tile contains them whole."""
        left, top, right, bottom = tile.window
        scale_x, scale_y = self.size[0] / tile.scaled_size[0], self.size[1] / tile.scaled_size[1]
        offset, limit, scale = np.array([(left, top) * 2, (right, bottom) * 2, (scale_x, scale_y) * 2])
        boxes = np.minimum(np.maximum(boxes + offset, offset), limit)
        heights = boxes[:, 3] - boxes[:, 1]
        is_valid = np.minimum(boxes[:, 2] - boxes[:, 0], heights) >= 1
        if tile is not self.tiles[0]:
            is_inner_edge = np.not_equal(tile.window, (0, 0, *tile.scaled_size))
            is_truncated = ((np.abs(boxes - tile.window) < EDGE_TOLERANCE) & is_inner_edge).any(axis=1)
            is_valid &= (heights <= tile.max_height) & ~is_truncated
        return Detections(boxes * scale, scores).select(is_valid)
