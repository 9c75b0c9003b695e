"""Decoding on an NVIDIA GPU, where that helps and gives the same pixels as the CPU."""

import logging
from collections.abc import Callable
from typing import TypeVar

import av
from av.codec.hwaccel import HWAccel, hwdevices_available

from reidkit.errors import ReidkitError

log = logging.getLogger(__name__)

MIN_PIXELS = 1280 * 720
MIN_DURATION_S = 20.0
"""A smaller or shorter video is decoded by the CPU before a GPU's decoder would have paid for its start."""
T = TypeVar("T")

_reported_errors: set[str] = set()
_idle_decoder: av.CodecContext | None = None
"""Keeps the CUDA context alive, which each file would otherwise create again."""


def is_available() -> bool:
    """Before version 18, PyAV drops a frame's rotation and colour tags when it downloads it from the GPU."""
    return int(av.__version__.split(".")[0]) >= 18 and "cuda" in hwdevices_available()


def is_supported(stream: av.VideoStream) -> bool:
    """The standards fix every pixel of 8-bit H.264 and H.265. They do not for JPEG or MPEG-4."""
    codec = stream.codec_context
    is_exact = codec.name in ("h264", "hevc") and codec.pix_fmt in ("yuv420p", "yuvj420p")
    return is_exact and codec.width * codec.height >= MIN_PIXELS and is_available()


def open_with_hwaccel(open_decoder: Callable[..., T]) -> T | None:
    """The result of `open_decoder(hwaccel=...)`, or None if the GPU's decoder does not start.

    Frames stay on the GPU until their pixels are needed, and all decoders of a process share one CUDA context.
    """
    global _idle_decoder
    try:
        hwaccel = HWAccel("cuda", options={"primary_ctx": "1"}, is_hw_owned=True)
        decoder = open_decoder(hwaccel=hwaccel)
        _idle_decoder = _idle_decoder or av.CodecContext.create("h264", "r", hwaccel)
    except (av.FFmpegError, RuntimeError, ReidkitError) as error:
        if (name := type(error).__name__) not in _reported_errors:
            _reported_errors.add(name)
            log.warning("NVDEC does not start (%s), so the CPU decodes; see 'reidkit doctor'", name)
        return None
    return decoder


def open_live_decoder(stream: av.VideoStream) -> av.VideoCodecContext | None:
    """A separate decoder, so that the camera need not be opened again."""
    codec = stream.codec_context
    if is_supported(stream) and (
        decoder := open_with_hwaccel(lambda hwaccel: av.CodecContext.create(codec.name, "r", hwaccel))
    ):
        assert isinstance(decoder, av.VideoCodecContext)
        decoder.extradata = codec.extradata
        return decoder
    return None
