"""Small videos for tests, written with PyAV."""

from collections.abc import Iterable
from fractions import Fraction
from functools import cache
from itertools import count, islice
from pathlib import Path

import av
import numpy as np

from reidkit.files import ASSETS

DEMO_CLIP, DEMO_GALLERY = ASSETS / "demo" / "demo.mp4", ASSETS / "demo" / "gallery"
QUADRANT_COLORS = [(200, 40, 40), (40, 200, 40), (40, 40, 200), (128, 128, 128)]


def create_quadrant_image(width: int = 96, height: int = 64) -> np.ndarray:
    """Red, green, blue and gray quarters, in reading order."""
    return np.array(QUADRANT_COLORS, np.uint8).reshape(2, 2, 3).repeat(height // 2, 0).repeat(width // 2, 1)


def sample_quadrant_colors(image: np.ndarray) -> np.ndarray:
    height, width = image.shape[:2]
    return image[height // 4 :: height // 2, width // 4 :: width // 2][:2, :2].reshape(4, 3).astype(int)


def write_video(
    path: Path,
    images: Iterable[np.ndarray],
    ticks: Iterable[int] | None = None,
    codec: str = "libx264",
    container: str | None = None,
    options: dict[str, str] | None = None,
    tags: dict[str, str] | None = None,
    prepare=lambda stream: None,
    **container_options: str,
) -> Path:
    """`ticks` are the frames' times in tenths of a second."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with av.open(str(path.absolute()), "w", container, container_options=container_options) as output:
        output.metadata.update(tags or {})
        default_options = {"preset": "ultrafast", "crf": "18"} if codec.startswith("libx") else {}
        stream = output.add_stream(codec, 10, default_options | {"g": "10"} | (options or {}))
        for index, (image, tick) in enumerate(zip(images, ticks or count(), strict=False)):
            if index == 0:
                stream.codec_context.height, stream.codec_context.width = image.shape[:2]
                prepare(stream)
            frame = av.VideoFrame.from_ndarray(np.ascontiguousarray(image), "rgb24")
            frame.pts, frame.time_base = tick, Fraction(1, 10)
            output.mux(stream.encode(frame))
        output.mux(stream.encode(None))
    return path


@cache
def _decode_demo_frames() -> list[av.VideoFrame]:
    with av.open(str(DEMO_CLIP)) as source:
        return list(islice(source.decode(video=0), 150, 210))


def write_demo_excerpt(path: Path, start_frame: int = 0, frame_count: int = 20, **options) -> Path:
    """Part of the demo clip from its 15th second on, when several enrolled people are in view."""
    return write_video(
        path,
        (frame.to_ndarray(format="rgb24") for frame in _decode_demo_frames()[start_frame : start_frame + frame_count]),
        **options,
    )
