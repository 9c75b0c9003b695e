"""One frame of a video. Pixels are converted on demand, since most frames are never read."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, Protocol

import cv2
import numpy as np

from reidkit.media.hdr import HLG, PQ, to_standard_range

if TYPE_CHECKING:
    from av import VideoFrame

Size = tuple[int, int]
"""Width and height."""
Window = tuple[int, int, int, int]
"""Left, top, right, bottom, in whole pixels inside the frame."""

GRAY_WIDTH = 192
MIN_PARTIAL_PIXELS = 400_000
"""A smaller frame is converted whole in less time than a few windows of it."""
SIMD_WIDTH = 16
"""FFmpeg rounds differently in the pixels that remain after a multiple of this width."""
_YUV420_FORMATS = {"yuv420p", "yuvj420p", "nv12"}
_8_BIT_FORMATS = {*_YUV420_FORMATS, "yuv422p", "yuvj422p", "yuv444p", "yuvj444p", "gray"}
_ROTATIONS = {1: cv2.ROTATE_90_COUNTERCLOCKWISE, 2: cv2.ROTATE_180, 3: cv2.ROTATE_90_CLOCKWISE}


class Converter(Protocol):
    """Converts a source's native images to arrays."""

    size: Size

    def fetch(self, image: Any, /) -> Any:
        """Called once, before an image is first read. The other methods receive its result."""

    def to_rgb(self, image: Any, size: Size, /) -> np.ndarray: ...

    def to_gray(self, image: Any, size: Size, /) -> np.ndarray: ...


class Frame:
    """`index` counts from 0, `time` is in seconds, and `width` and `height` are the displayed size."""

    __slots__ = ("_converter", "_image", "_rgb", "height", "index", "is_converted", "time", "width")

    def __init__(self, index: int, time: float, image: Any, converter: Converter) -> None:
        self.index, self.time = index, time
        self.width, self.height = converter.size
        self._image, self._converter = image, converter
        self._rgb: np.ndarray | None = None
        self.is_converted = False
        """Whether its pixels have been read."""

    @classmethod
    def from_array(cls, rgb: np.ndarray, index: int = 0, time: float = 0.0, bgr: bool = False) -> Frame:
        return cls(index, time, rgb, ArrayConverter(rgb, bgr=bgr))

    def to_rgb(self, size: Size | None = None) -> np.ndarray:
        """uint8 (height, width, 3), scaled to `size` if given. The full-size array is cached: do not modify it."""
        if size and size != (self.width, self.height):
            return self._converter.to_rgb(self._fetch_image(), size)
        if self._rgb is None:
            self._rgb = self._converter.to_rgb(self._fetch_image(), (self.width, self.height))
        return self._rgb

    def crop_rgb(self, window: Window) -> np.ndarray:
        """A copy of `window` of `to_rgb()`. Of a large video frame, only the window is converted."""
        if self._rgb is None and isinstance(self._converter, VideoConverter):
            crop = self._converter.crop_rgb(self._fetch_image(), window)
            if crop is not None:
                return crop
        left, top, right, bottom = window
        return self.to_rgb()[top:bottom, left:right].copy()

    def release_pixels(self) -> None:
        """Afterwards, only the index, the time and the size may be read."""
        self._image = self._rgb = None

    def to_gray(self, width: int = GRAY_WIDTH) -> np.ndarray:
        """The luma as uint8, scaled to `width`. It is cheap enough to compute for every frame."""
        return self._converter.to_gray(self._fetch_image(), (width, max(1, round(width * self.height / self.width))))

    def _fetch_image(self) -> Any:
        if not self.is_converted:
            self._image, self.is_converted = self._converter.fetch(self._image), True
        return self._image


class _DisplayGeometry:
    """The rotation and displayed size of one source's images, which are all scaled to the size of the first.

    `quarter_turns` is counterclockwise. `aspect` is the true width over height before the rotation.
    """

    def __init__(self, width: int, height: int, quarter_turns: int, aspect: float | None) -> None:
        self._quarter_turns = quarter_turns % 4
        self.size = self._rotate_size((max(1, round(height * aspect)) if aspect else width, height))

    def _rotate_size(self, size: Size) -> Size:
        return (size[1], size[0]) if self._quarter_turns % 2 else size

    def _rotate_image(self, image: np.ndarray) -> np.ndarray:
        return cv2.rotate(image, _ROTATIONS[self._quarter_turns]) if self._quarter_turns else image


class VideoConverter(_DisplayGeometry):
    """Converts the decoded frames of one video to upright arrays with square pixels. It is not thread-safe.

    `pixel_aspect` is a stored pixel's width over its height, unless `aspect` is given. `rotate` is clockwise.
    NV12 from a GPU's decoder gives the same pixels as yuv420p.
    """

    def __init__(
        self, first_image: VideoFrame, pixel_aspect: float = 1.0, aspect: float | None = None, rotate: int = 0
    ) -> None:
        width = max(1, round(first_image.width * pixel_aspect))
        super().__init__(width, first_image.height, round((first_image.rotation - rotate) / 90), aspect)
        self._reformatters: dict[Size | str, Any] = {}

    def fetch(self, image: VideoFrame) -> VideoFrame:
        """Download a frame that is in GPU memory."""
        if image.format.name != "cuda":
            return image
        return self._get_reformatter("download").reformat(image, format="nv12", threads=1)

    def to_rgb(self, image: VideoFrame, size: Size) -> np.ndarray:
        stored_size = self._rotate_size(size)
        scaled = _scale_planes(image, stored_size) if image.format.name in _8_BIT_FORMATS else image
        rgb = self._get_reformatter(size).reformat(scaled, *stored_size, "rgb24", threads=1).to_ndarray()
        return self._rotate_image(to_standard_range(rgb, image.color_trc) if image.color_trc in (PQ, HLG) else rgb)

    def crop_rgb(self, image: VideoFrame, window: Window) -> np.ndarray | None:
        """`window` of the full-size RGB image, or None if converting it alone is slower or gives other pixels."""
        width, height = image.width, image.height
        is_direct = (width, height) == self.size and not self._quarter_turns and image.color_trc not in (PQ, HLG)
        is_aligned = image.format.name in _YUV420_FORMATS and width % SIMD_WIDTH == height % 2 == 0
        if not (is_direct and is_aligned and width * height >= MIN_PARTIAL_PIXELS):
            return None
        left, top, right, bottom = window
        x, y = left - left % SIMD_WIDTH, top - top % 2
        end_x, end_y = right + -right % SIMD_WIDTH, bottom + bottom % 2
        region = _create_planar_frame(image, (end_x - x, end_y - y))
        for plane, output, step in zip(_get_planes(image), _get_planes(region), (1, 2, 2), strict=True):
            output[:] = plane[y // step : end_y // step, x // step : end_x // step]
        rgb = self._get_reformatter("crop").reformat(region, format="rgb24", threads=1).to_ndarray()
        return rgb[top - y : bottom - y, left - x : right - x].copy()

    def to_gray(self, image: VideoFrame, size: Size) -> np.ndarray:
        if image.format.name not in _8_BIT_FORMATS:
            return cv2.cvtColor(self.to_rgb(image, size), cv2.COLOR_RGB2GRAY)
        return self._rotate_image(_downsample_image(_view_plane(image.planes[0]), self._rotate_size(size)))

    def _get_reformatter(self, key: Size | str) -> Any:
        """A reformatter is reinitialized whenever its size changes, so each use has its own."""
        if key not in self._reformatters:
            from av.video.reformatter import VideoReformatter

            self._reformatters[key] = VideoReformatter()
        return self._reformatters[key]


class ArrayConverter(_DisplayGeometry):
    """Converts RGB or BGR arrays."""

    def __init__(
        self, first_image: np.ndarray, aspect: float | None = None, rotate: int = 0, bgr: bool = False
    ) -> None:
        super().__init__(first_image.shape[1], first_image.shape[0], -rotate // 90, aspect)
        self._is_bgr = bgr

    def fetch(self, image: np.ndarray) -> np.ndarray:
        return image

    def to_rgb(self, image: np.ndarray, size: Size) -> np.ndarray:
        scaled = _scale_image(image, self._rotate_size(size))
        return self._rotate_image(cv2.cvtColor(scaled, cv2.COLOR_BGR2RGB) if self._is_bgr else scaled)

    def to_gray(self, image: np.ndarray, size: Size) -> np.ndarray:
        scaled = _downsample_image(image, self._rotate_size(size))
        return self._rotate_image(cv2.cvtColor(scaled, cv2.COLOR_BGR2GRAY if self._is_bgr else cv2.COLOR_RGB2GRAY))


def _scale_image(image: np.ndarray, size: Size, output: np.ndarray | None = None) -> np.ndarray:
    """Halves repeatedly before the last bilinear step: as little aliasing as FFmpeg's scaler, at a quarter the cost."""
    while image.shape[0] >= 2 * size[1] and image.shape[1] >= 2 * size[0]:
        image = cv2.resize(image, (image.shape[1] // 2, image.shape[0] // 2))
    return image if output is None and image.shape[1::-1] == size else cv2.resize(image, size, output)


def _downsample_image(image: np.ndarray, size: Size) -> np.ndarray:
    """Averages 16 samples for each pixel, which reduces sensor noise without reading all of `image`."""
    samples = cv2.resize(image, (2 * size[0], 2 * size[1]), interpolation=cv2.INTER_LINEAR)
    return cv2.resize(samples, size, interpolation=cv2.INTER_AREA)


def _view_plane(plane: Any, channel_count: int = 1) -> np.ndarray:
    shape, strides = (plane.height, plane.width, channel_count), (plane.line_size, channel_count, 1)
    array = np.ndarray(shape, np.uint8, memoryview(plane), strides=strides)
    return array if channel_count > 1 else array[..., 0]


def _get_planes(image: VideoFrame) -> list[np.ndarray]:
    """Views of the Y, U and V samples. NV12's chroma views are strided."""
    if image.format.name != "nv12":
        return [_view_plane(plane) for plane in image.planes]
    chroma = _view_plane(image.planes[1], 2)
    return [_view_plane(image.planes[0]), chroma[..., 0], chroma[..., 1]]


def _create_planar_frame(template: VideoFrame, size: Size) -> VideoFrame:
    """An uninitialized frame with the chroma subsampling and the color space of `template`."""
    frame = type(template)(*size, "yuv420p" if template.format.name == "nv12" else template.format.name)
    frame.colorspace, frame.color_range = template.colorspace, template.color_range
    return frame


def _scale_planes(image: VideoFrame, size: Size) -> VideoFrame:
    """`image` at `size`, in a planar format."""
    is_nv12 = image.format.name == "nv12"
    if size == (image.width, image.height) and not is_nv12:
        return image
    scaled = _create_planar_frame(image, size)
    planes = _get_planes(image)
    if is_nv12:  # much faster than OpenCV's implicit copy of a strided view
        planes[1:] = cv2.split(_view_plane(image.planes[1], 2))
    for plane, output in zip(planes, _get_planes(scaled), strict=True):
        _scale_image(plane, output.shape[::-1], output)
    return scaled
