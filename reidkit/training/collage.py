"""The detector's training images: collages of photos at all scales, with pedestrians and poles pasted in."""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from reidkit.media.photo import resize_image
from reidkit.training.recipe import DetectorRecipe

MAX_BOXES = 48
PERSON, IGNORED = 1, -1  # a label's fifth column; 0 is padding
MIN_VISIBLE_FRACTION = 0.25


@dataclass(frozen=True)
class Scene:
    image: np.ndarray
    boxes: np.ndarray
    """(M, 4) in pixels."""


class CollageBatches:
    """Batches of [images, labels (N, MAX_BOXES, 5)]. People who are too small or too occluded are IGNORED."""

    def __init__(self, scenes: Sequence[Scene], cutouts: Sequence[np.ndarray], recipe: DetectorRecipe) -> None:
        self.scenes, self.cutouts, self.recipe = scenes, cutouts, recipe
        self.empty_scenes = [scene for scene in scenes if not len(scene.boxes)]
        self.batches_per_epoch = len(scenes) / recipe.batch
        # Cameras mostly see upright people, so photos that show one are sampled three times as often.
        weights = np.array([1 + 2 * _is_upright(scene.boxes).any() for scene in scenes])
        self.weighted_indices = np.repeat(np.arange(len(scenes)), weights)

    def __getitem__(self, index: int) -> list[np.ndarray]:
        random = np.random.default_rng([self.recipe.seed, index])
        images, labels = zip(*(self._make_collage(random) for _ in range(self.recipe.batch)), strict=True)
        return [np.stack(images), np.stack(labels)]

    def _make_collage(self, random: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        side, min_size = self.recipe.canvas, 0.8 * self.recipe.min_height
        canvas = _Canvas(side, random)
        if random.random() < 0.3:
            canvas.paste_photo(
                self._sample_scene(random), (0, 0, side, side), _sample_log_uniform(random, 0.25 * side, 1.15 * side)
            )
        else:
            if self.empty_scenes:
                canvas.paste_photo(self.empty_scenes[random.integers(len(self.empty_scenes))], (0, 0, side, side), 0)
            x, y = (random.uniform(0.3, 0.7, 2) * side).astype(int)
            for tile in ((0, 0, x, y), (x, 0, side, y), (0, y, x, side), (x, y, side, side)):
                if random.random() < 0.85:
                    canvas.paste_photo(
                        self._sample_scene(random),
                        tile,
                        _sample_log_uniform(random, min_size, max(tile[3] - tile[1], min_size)),
                    )
        if self.cutouts and random.random() < 0.6:
            for _ in range(random.integers(1, 4)):
                self._paste_group(canvas, random, _sample_log_uniform(random, min_size, 0.6 * side))
        for _ in range(random.poisson(1.0)):
            canvas.draw_pole()
        return canvas.get_labeled_image(0.6 * self.recipe.min_height)

    def _sample_scene(self, random: np.random.Generator) -> Scene:
        return self.scenes[int(self.weighted_indices[random.integers(len(self.weighted_indices))])]

    def _paste_group(self, canvas: "_Canvas", random: np.random.Generator, height: float) -> None:
        """Paste one to four overlapping people side by side."""
        x, y = random.uniform(0, self.recipe.canvas, 2)
        count = random.choice([1, 1, 2, 2, 3, 4])
        center_xs = x + height * np.cumsum(random.uniform(0.12, 0.45, count))
        for center_x, bottom_offset in zip(
            random.permutation(center_xs), np.sort(random.normal(0, 0.12, count)), strict=True
        ):
            cutout = self.cutouts[int(random.integers(len(self.cutouts)))]
            canvas.paste_person(
                cutout, center_x - 0.3 * height, y + height * (0.4 + bottom_offset), height * random.uniform(0.88, 1.12)
            )


def _sample_log_uniform(random: np.random.Generator, low: float, high: float) -> float:
    return low * (high / low) ** random.random()


def _is_upright(boxes: np.ndarray) -> np.ndarray:
    return boxes[:, 3] - boxes[:, 1] > 1.9 * (boxes[:, 2] - boxes[:, 0])


class _Canvas:
    """An image that is composed in layers, and tracks the visible fraction of each person."""

    def __init__(self, side: int, random: np.random.Generator) -> None:
        self.side, self.random = side, random
        self.image = np.full((side, side, 3), 114, np.uint8)
        self.layer_map = np.zeros((side, side), np.uint8)  # the top layer at each pixel
        self.layer_count = 0
        self.placed_boxes: list[tuple[np.ndarray, float, int]] = []  # box, fraction inside its tile, layer

    def paste_photo(self, scene: Scene, tile: tuple[int, int, int, int], height: float) -> None:
        """Paste part of `scene` into `tile`, scaled so that one of its people is about `height` pixels tall."""
        random, size = self.random, np.array(scene.image.shape[1::-1], float)
        tile_origin, tile_size = np.array(tile[:2]), np.subtract(tile[2:], tile[:2])
        if len(scene.boxes):
            upright = scene.boxes[_is_upright(scene.boxes)]
            boxes = upright if len(upright) and random.random() < 0.7 else scene.boxes
            box = boxes[random.integers(len(boxes))]
            min_scale = 0.55 * (tile_size / size).min()
            scale, focus = max(min(height / max(box[3] - box[1], 1), 2.5), min_scale), (box[:2] + box[2:]) / 2
        else:
            scale, focus = (tile_size / size).max() * _sample_log_uniform(random, 1.1, 2.5), random.random(2) * size
        scales = scale * np.array([_sample_log_uniform(random, 0.8, 1.4), 1])
        window = np.minimum(tile_size / scales, size).astype(int).clip(1)
        start = (focus - window * random.uniform(0.15, 0.85, 2)).clip(0, size - window).astype(int)
        output_size = np.minimum((window * scales).round(), tile_size).astype(int).clip(1)
        left, top = tile_origin + ((tile_size - output_size) * random.random(2)).astype(int)
        patch = scene.image[start[1] : start[1] + window[1], start[0] : start[0] + window[0]]
        while (
            patch.shape[0] > 2 * output_size[1] and min(patch.shape[:2]) >= 2
        ):  # much faster than one resize by a non-integer factor
            rows, columns = patch.shape[0] // 2, patch.shape[1] // 2
            patch = resize_image(patch[: 2 * rows, : 2 * columns], rows, columns)
        patch = cv2.resize(patch, (output_size[0], output_size[1]))
        boxes = (scene.boxes - np.tile(start, 2)) * np.tile(output_size / window, 2)
        if random.random() < 0.5:
            patch, boxes = (
                cv2.flip(patch, 1),
                boxes[:, [2, 1, 0, 3]] * [-1, 1, -1, 1] + [output_size[0], 0, output_size[0], 0],
            )
        self.layer_count += 1
        self.image[top : top + output_size[1], left : left + output_size[0]] = patch
        self.layer_map[top : top + output_size[1], left : left + output_size[0]] = self.layer_count
        self._add_boxes(boxes + np.array([left, top] * 2), (left, top, left + output_size[0], top + output_size[1]))

    def paste_person(self, cutout: np.ndarray, center_x: float, bottom_y: float, height: float) -> None:
        random = self.random
        rows = max(round(height), 4)
        columns = max(round(rows * cutout.shape[1] / cutout.shape[0] * _sample_log_uniform(random, 0.85, 1.45)), 2)
        left, top = round(center_x - columns / 2), round(bottom_y - rows)
        x0, y0, x1, y1 = np.clip([left, top, left + columns, top + rows], 0, self.side)
        if x1 <= x0 or y1 <= y0:
            return
        cutout = resize_image(cutout, rows, columns)[:, :: random.choice([-1, 1])][
            y0 - top : y1 - top, x0 - left : x1 - left
        ]
        alpha = cutout[..., 3] / np.float32(255)
        colors = cv2.convertScaleAbs(cutout[..., :3], alpha=_sample_log_uniform(random, 0.5, 1.35))
        self.layer_count += 1
        self.image[y0:y1, x0:x1] = cv2.blendLinear(self.image[y0:y1, x0:x1], colors, 1 - alpha, alpha)
        self.layer_map[y0:y1, x0:x1][alpha > 0.5] = self.layer_count
        self._add_boxes(np.array([[left, top, left + columns, top + rows]], float), (0, 0, self.side, self.side))

    def draw_pole(self) -> None:
        """Draw a post, possibly with a sign or legs: a static object that occludes and resembles people."""
        random = self.random
        x, y = random.uniform(0, self.side, 2)
        height = _sample_log_uniform(random, 0.08, 0.8) * self.side
        thickness = max(round(height * _sample_log_uniform(random, 0.015, 0.1)), 1)
        self.layer_count += 1

        def draw_line(start: tuple[float, float], end: tuple[float, float], width: int, color: list[float]) -> None:
            ends = [(round(point[0]), round(point[1])) for point in (start, end)]
            cv2.line(self.image, ends[0], ends[1], color, width, cv2.LINE_AA)
            cv2.line(self.layer_map, ends[0], ends[1], [self.layer_count], width)

        color = (255 * random.random() ** 2 + random.normal(0, 15, 3)).tolist()
        branch_position = random.uniform(0.2, 0.7) if random.random() < 0.25 else 1
        draw_line((x, y - height / 2), (x, y + height * (branch_position - 0.5)), thickness, color)
        for leg_offset in random.uniform(-0.3, 0.3, random.integers(2, 5)) if branch_position < 1 else ():
            draw_line(
                (x, y + height * (branch_position - 0.5)),
                (x + leg_offset * height, y + height / 2),
                max(thickness // 2, 1),
                color,
            )
        if random.random() < 0.35:
            sign_center, half_size = (
                np.array([x, y - height * random.uniform(0, 0.45)]),
                height * random.uniform(0.05, 0.16, 2),
            )
            corners = [tuple((sign_center + sign * half_size).astype(int).tolist()) for sign in (-1, 1)]
            cv2.rectangle(self.image, corners[0], corners[1], random.uniform(0, 255, 3).tolist(), -1)
            cv2.rectangle(self.layer_map, corners[0], corners[1], [self.layer_count], -1)

    def _add_boxes(self, boxes: np.ndarray, bounds: tuple[int, int, int, int]) -> None:
        clipped_boxes = boxes.clip(bounds[:2] * 2, bounds[2:] * 2)
        areas = [(corners[:, 2:] - corners[:, :2]).prod(1) for corners in (clipped_boxes, boxes)]
        for box, clipped_area, full_area in zip(clipped_boxes, *areas, strict=True):
            if clipped_area >= 4:
                self.placed_boxes.append((box, clipped_area / full_area, self.layer_count))

    def get_labeled_image(self, min_size: float) -> tuple[np.ndarray, np.ndarray]:
        rows = []
        for box, inside_fraction, layer in self.placed_boxes:
            left, top, right, bottom = box.astype(int)
            visible_fraction = inside_fraction * (self.layer_map[top : bottom + 1, left : right + 1] <= layer).mean()
            is_required = visible_fraction >= MIN_VISIBLE_FRACTION and max(box[2:] - box[:2]) >= min_size
            if visible_fraction > 0.02:
                rows.append((*box, PERSON if is_required else IGNORED))
        rows = sorted(rows, key=lambda row: -row[4])[:MAX_BOXES]
        labels = np.zeros((MAX_BOXES, 5), np.float32)
        labels[: len(rows)] = np.reshape(rows, (-1, 5))
        return self.image, labels
