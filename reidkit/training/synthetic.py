"""Synthetic identities, composed of parts of real crops, for distillation.

Public data sets hold a few thousand outfits. A teacher needs no labels, so it can provide targets for millions.
"""

import cv2
import numpy as np


class SyntheticIdentities:
    def __init__(self, crops: np.ndarray, seed: int) -> None:
        self.crops, self.seed = crops, seed
        height, width = crops.shape[1:3]
        y, x = np.mgrid[0 : 1 : height * 1j, -1 : 1 : width * 1j].astype(np.float32)
        body = ((0.85 - np.abs(x)) * 4).clip(0, 1) * ((y - 0.13) * 20).clip(0, 1)
        self.lower_body_masks = [((y - waist_index) * 25).clip(0, 1) for waist_index in (0.44, 0.48, 0.52, 0.56, 0.62)]
        self.garment_masks = [(body * (1 - lower_body), body * lower_body) for lower_body in self.lower_body_masks]

    def make_batch(self, batch_index: int, count: int) -> np.ndarray:
        random = np.random.default_rng([self.seed, batch_index, 1])
        return np.stack([self._synthesize_crop(random) for _ in range(count)])

    def _synthesize_crop(self, random: np.random.Generator) -> np.ndarray:
        crop, other_crop = (self.crops[index] for index in random.integers(len(self.crops), size=2))
        waist_index, mixing = random.integers(len(self.lower_body_masks)), random.random()
        if mixing < 0.55:
            crop = _blend_images(crop, other_crop, self.lower_body_masks[waist_index])
        elif mixing < 0.7:
            weight = random.uniform(0.2, 0.5)
            crop = cv2.addWeighted(crop, 1 - weight, other_crop, weight, 0)
        for garment in self.garment_masks[waist_index]:
            if random.random() < 0.5:
                crop = _blend_images(crop, cv2.transform(crop, _sample_color_matrix(random)), garment)
        return cv2.transform(crop, _sample_color_matrix(random)) if random.random() < 0.15 else crop


def _blend_images(background: np.ndarray, foreground: np.ndarray, weight: np.ndarray) -> np.ndarray:
    return cv2.blendLinear(background, foreground, 1 - weight, weight)


def _sample_color_matrix(random: np.random.Generator) -> np.ndarray:
    """Return a matrix that rotates the hue, scales saturation and lightness, and in 40% of cases adds a tint."""
    hue_rotation = cv2.Rodrigues(np.full(3, random.uniform(-np.pi, np.pi) / 3**0.5))[0]
    gray_matrix = np.full((3, 3), 1 / 3)
    matrix = (gray_matrix + random.uniform(0.2, 1.6) * (hue_rotation - gray_matrix)) * np.exp(random.uniform(-0.9, 0.4))
    return matrix * np.exp(random.normal(0, 0.35, (3, 1))) if random.random() < 0.4 else matrix
