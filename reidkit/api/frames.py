"""The detector, the embedder and the pipeline, for programs that have their own frames."""

import math
from collections.abc import Iterable
from pathlib import Path
from typing import Any, Literal, TypeAlias

import numpy as np
from PIL import Image

from reidkit.errors import UsageError
from reidkit.gallery.loading import open_gallery
from reidkit.matching.matcher import check_false_match_rate
from reidkit.matching.sightings import FramePipeline, Seen
from reidkit.media import MAX_PHOTO_PIXELS, check_size
from reidkit.media.frame import Frame
from reidkit.media.photo import from_pillow, read_photo
from reidkit.runtime.caller_models import CallerModels
from reidkit.runtime.models import Model, attach_inspector, open_model, resolve_model_paths
from reidkit.tracking import parameters
from reidkit.tracking.detector import Detections, TiledDetector
from reidkit.tracking.embedding import embed_crops
from reidkit.tracking.pipeline import TrackingOptions
from reidkit.tracking.zones import Zones, parse_zones

Channels = Literal["rgb", "bgr"] | None
ImageInput: TypeAlias = np.ndarray | Image.Image | str | Path
"""A uint8 array (height, width, 3), a PIL image, or the path of a photo."""
CROP_BATCH_SIZE = 256


class ImageError(UsageError, ValueError, TypeError):
    """An image has an unsupported type, shape or dtype."""


class ImageReader:
    """Validates a caller's images, and converts them to frames."""

    def __init__(self, channels: Channels) -> None:
        if str(channels).lower() not in ("rgb", "bgr", "none"):
            raise ImageError(f"channels must be 'rgb' or 'bgr', got {channels!r}")
        self._channels: Any = channels and channels.lower()

    def _read_frame(self, image: ImageInput, index: int = 0, time: float = 0.0) -> Frame:
        if isinstance(image, str | Path):
            return Frame.from_array(read_photo(Path(image)), index, time)
        if isinstance(image, Image.Image):
            return Frame.from_array(from_pillow(image), index, time)
        if not isinstance(image, np.ndarray):
            hint = "; OpenCV gives None when it cannot read an image" * (image is None)
            raise ImageError(f"expected a NumPy array, a PIL image or a path, and not {type(image).__name__}{hint}")
        if not self._channels:
            raise ImageError("an array does not tell its channel order: give channels='bgr' (OpenCV) or channels='rgb'")
        if image.dtype != np.uint8:
            raise ImageError(f"expected the dtype uint8, with values from 0 to 255, and not {image.dtype}")
        if image.ndim != 3 or image.shape[2] != 3 or not image.size:
            raise ImageError(f"expected the shape (height, width, 3), with some pixels, and not {image.shape}")
        check_size(image.shape[1], image.shape[0], MAX_PHOTO_PIXELS)
        return Frame.from_array(image, index, time, bgr=self._channels == "bgr")


def check_seconds(seconds: float) -> float:
    if not isinstance(seconds, int | float | np.integer | np.floating) or not math.isfinite(seconds):
        raise ImageError(f"the frame's time must be a number of seconds, and not {seconds!r}")
    return float(seconds)


class Embedder(ImageReader):
    """Turns crops of people into vectors, whose dot product is their cosine similarity. Threads may share one."""

    def __init__(
        self, *, channels: Channels = None, model: Model = None, inspector: Model = None, device: str = "auto"
    ) -> None:
        super().__init__(channels)
        self._runner = attach_inspector(open_model(model, "embedder", device), inspector)
        self._paths = resolve_model_paths(None, model, inspector)

    def __call__(self, crops: Iterable[ImageInput] | np.ndarray) -> np.ndarray:
        """float32 (N, D), of unit length, for N crops of any sizes."""
        if crops is None or isinstance(crops, str | Path | Image.Image) or getattr(crops, "ndim", 4) not in (1, 4):
            shape = f" of shape {crops.shape}" if isinstance(crops, np.ndarray) else ""
            raise ImageError(
                f"expected a list of crops, and not one {type(crops).__name__}{shape}; for one, give [crop]"
            )
        images = list(crops)
        batches = (images[start : start + CROP_BATCH_SIZE] for start in range(0, max(len(images), 1), CROP_BATCH_SIZE))
        return np.concatenate(
            [embed_crops(self._runner, [self._read_frame(crop).to_rgb() for crop in batch]) for batch in batches]
        )


class Detector(ImageReader):
    """Detects the people in an image. `min_height` is in pixels, and by default a tenth of the image's height.

    A call returns the `Detections` that reach `min_score`, by default 0.5.
    """

    def __init__(
        self,
        *,
        channels: Channels = None,
        model: Model = None,
        device: str = "auto",
        min_height: int | None = None,
        min_score: float = parameters.CONFIDENT_SCORE,
    ) -> None:
        super().__init__(channels)
        self._min_height, self._min_score = TrackingOptions(min_height).min_height, min_score
        self._runner, self._paths = open_model(model, "detector", device), resolve_model_paths(model, None, None)

    def __call__(self, picture: ImageInput) -> Detections:
        frame = self._read_frame(picture)
        return TiledDetector(self._runner, frame.width, frame.height, self._min_height, self._min_score)(frame)


def open_caller_models(
    detector: Model | Detector, model: Model | Embedder, inspector: Model, device: str, channels: Channels
) -> tuple[CallerModels, Channels, int | None]:
    """From paths or open models. Also return `channels`, by default that of the open models, and their `min_height`."""
    if not isinstance(model, Embedder):
        model = Embedder(model=model, inspector=inspector, device=device)
    elif inspector is not None:
        raise UsageError("model is an Embedder, which has its inspector; give inspector= to the Embedder")
    if detector is None:
        return CallerModels(None, model._runner, model._paths, device), channels or model._channels, None
    if not isinstance(detector, Detector):
        detector = Detector(model=detector, device=device)
    if not channels and len(stated_channels := {detector._channels, model._channels} - {None}) == 1:
        channels = stated_channels.pop()
    paths = model._paths._replace(detector=detector._paths.detector)
    return CallerModels(detector._runner, model._runner, paths, device), channels, detector._min_height


class Pipeline(ImageReader):
    """Tracks the people in one camera's frames, and names those who are in a gallery directory. It stores nothing.

    Use it from one thread at a time. The detector runs about three times a second, and boxes are predicted in between.
    The `channels` and `min_height` of an open `model` or `detector` are the defaults. The detector's `min_score` does
    not apply, since the tracker needs the low scores too.
    """

    def __init__(
        self,
        gallery: str | Path | None = None,
        *,
        channels: Channels = None,
        model: Model | Embedder = None,
        detector: Model | Detector = None,
        inspector: Model = None,
        device: str = "auto",
        false_match_rate: float = 0.01,
        min_height: int | None = None,
        ignore: Zones = (),
    ) -> None:
        check_false_match_rate(false_match_rate)
        caller_models, channels, default_min_height = open_caller_models(detector, model, inspector, device, channels)
        super().__init__(channels)
        min_height = default_min_height if min_height is None else min_height
        options, models = TrackingOptions(min_height, parse_zones(ignore), live=True), caller_models.to_models()
        loaded_gallery = (
            None if gallery is None else open_gallery(Path(gallery), models.embedder, models.detector, preload=True)
        )
        self._pipeline, self._frame_count = FramePipeline(models, options, loaded_gallery, false_match_rate), 0

    def __enter__(self) -> "Pipeline":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def update(self, frame: ImageInput, seconds: float) -> list[Seen]:
        """Everyone in view in this frame, which was taken at `seconds` on any clock.

        The frame may be reused afterwards. A new size, or a time before the last, ends all tracks.
        """
        self._pipeline.update(self._read_frame(frame, self._frame_count, check_seconds(seconds)))
        self._frame_count += 1
        return self._pipeline.get_visible_people()

    def close(self) -> None:
        """End all tracks. More frames may follow."""
        self._pipeline.close()
