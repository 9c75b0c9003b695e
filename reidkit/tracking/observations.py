"""An observation is one embedded crop of a person, with its quality."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from reidkit.media.frame import Frame
from reidkit.media.photo import from_jpeg, limit_height, to_jpeg
from reidkit.runtime.models import get_inspector
from reidkit.runtime.runner import Runner
from reidkit.tracking.boxes import round_box, transpose_box
from reidkit.tracking.color import are_gray, estimate_noise, is_shadow, to_gray
from reidkit.tracking.embedding import embed_crops
from reidkit.tracking.inspector import estimate_extents, inspect_crops
from reidkit.tracking.track import Box, Crop, Visibility

MAX_CROP_HEIGHT = 256


@dataclass(eq=False)
class Observation:
    frame: int
    time: float
    quality: float
    vector: np.ndarray
    image: np.ndarray | None
    """None after `compress_image`."""
    visibility: Visibility
    inspector: Runner
    person_probability: float | None
    """The inspector's probability that `image` shows a person, or None if it has not been inspected."""
    weighted_vector: np.ndarray = field(init=False)

    def __post_init__(self) -> None:
        self.weighted_vector = self.quality * self.vector

    @cached_property
    def crop(self) -> Crop:
        return Crop(self.time, self.quality, to_jpeg(self.get_image(), 92))

    @cached_property
    def is_shadow(self) -> bool:
        return not self.visibility.is_gray and is_shadow(self.get_image())

    @cached_property
    def noise(self) -> float:
        return estimate_noise(self.get_image())

    def get_image(self) -> np.ndarray:
        return from_jpeg(self.crop.jpeg) if self.image is None else self.image

    def compress_image(self) -> None:
        """Keep only the JPEG of `crop`, which takes about a tenth of the memory."""
        _, self.image = self.crop, None


def observe_boxes(
    embedder: Runner, frame: Frame, boxes: Sequence[Box], qualities: Sequence[float], quarter_turns: int = 0
) -> list[Observation]:
    """The crops are rotated counterclockwise by `quarter_turns`."""
    if not boxes:
        return []
    images = [frame.crop_rgb(round_box(box, frame.width, frame.height)) for box in boxes]
    if quarter_turns:
        images, boxes = [np.rot90(image, quarter_turns).copy() for image in images], list(map(transpose_box, boxes))
    images = [limit_height(image, MAX_CROP_HEIGHT) for image in images]
    if is_gray := are_gray(frame, images):
        images = list(map(to_gray, images))
    inspector = get_inspector(embedder)
    extents, probabilities = estimate_extents(inspector, images)
    vectors = embed_crops(embedder, images, extents)
    observations = []
    for index, (box, extent) in enumerate(zip(boxes, extents, strict=True)):
        visibility = Visibility(extent.fraction, is_gray, (box[3] - box[1]) / extent.fraction)
        quality, image, probability = qualities[index], images[index], probabilities[index]
        observations.append(
            Observation(frame.index, frame.time, quality, vectors[index], image, visibility, inspector, probability)
        )
    return observations


def estimate_person_probability(observations: list[Observation]) -> float:
    """The mean `person_probability`. Observations without one are inspected in one batch."""
    if pending := [observation for observation in observations if observation.person_probability is None]:
        outputs = inspect_crops(pending[0].inspector, [observation.get_image() for observation in pending])
        for observation, probability in zip(pending, outputs[:, 2].tolist(), strict=True):
            observation.person_probability = probability
    return sum(observation.person_probability or 0 for observation in observations) / len(observations)


def summarize_visibility(observations: list[Observation]) -> Visibility:
    """The quality-weighted mean visibility, with the noise of the first observation."""
    values = [
        (item.visibility.visible_fraction, item.visibility.is_gray, item.visibility.height) for item in observations
    ]
    qualities = [observation.quality for observation in observations]
    visible, gray_fraction, height = (np.dot(qualities, values) / sum(qualities)).tolist()
    return Visibility(min(visible, 1.0), gray_fraction > 0.5, height, observations[0].noise)
