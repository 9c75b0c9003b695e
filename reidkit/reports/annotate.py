"""H.264 video with boxes and labels drawn in."""

import colorsys
import zlib
from collections.abc import Iterable, Iterator
from fractions import Fraction
from pathlib import Path
from typing import NamedTuple

import av
import cv2
import numpy as np

from reidkit.media.frame import Frame, Size
from reidkit.reports.mot import Boxes
from reidkit.store.rows import Sighting

MAX_SIDE, MIN_HEIGHT = 1920, 480
"""Small frames are upscaled, so that labels are legible without covering the people."""
TIME_BASE = Fraction(1, 1000)
"""MP4 limits a frame's duration to 2**31 ticks, and a recorder may pause for days."""
GRAY, AMBER, GREEN = (190, 190, 190), (255, 190, 60), (90, 240, 130)


class Label(NamedTuple):
    text: str
    color: tuple[int, int, int]


def make_label(sighting: Sighting) -> Label:
    text = f"#{sighting.track}"
    if sighting.status == "named":
        return Label(f"{text} {sighting.person}", _pick_color(zlib.crc32((sighting.person or "").encode()) / 2**32))
    if sighting.status == "unsure":
        return Label(f"{text} unsure", AMBER)
    return Label(text, GRAY if sighting.identity is None else _pick_color(sighting.identity * 0.618 % 1))


def _pick_color(hue_fraction: float) -> tuple[int, int, int]:
    red, green, blue = colorsys.hsv_to_rgb(0.25 + 0.7 * hue_fraction, 0.55, 255)
    return int(red), int(green), int(blue)


def fit_size(frame: Frame, max_side: int = MAX_SIDE, min_height: int = 0) -> Size:
    """The output size of `frame`. Both sides are even, as H.264 requires."""
    scale = min(max(1, min_height / frame.height), max_side / max(frame.width, frame.height))
    return max(2, int(frame.width * scale) // 2 * 2), max(2, int(frame.height * scale) // 2 * 2)


def write_video(path: Path, images: Iterable[tuple[float, np.ndarray]], fps: float, preset: str = "superfast") -> None:
    """Encode `images`: pairs of a time in seconds and an RGB array, all of one even size."""
    with av.open(str(path.absolute()), "w", "mp4", container_options={"movflags": "+faststart"}) as output:
        rate = Fraction(min(max(fps, 1), 240)).limit_denominator(1001)
        # Without B-frames, whose reordering cannot span a long pause.
        stream = output.add_stream("h264", rate, {"preset": preset, "crf": "24", "bf": "0"}, time_base=TIME_BASE)
        pts = -1
        for time, image in images:
            if pts < 0:
                encoder = stream.codec_context
                encoder.height, encoder.width = image.shape[:2]
                encoder.pix_fmt = "yuv420p"
                encoder.colorspace = 6  # BT.601, which is what OpenCV converts to
            frame = av.VideoFrame.from_ndarray(cv2.cvtColor(image, cv2.COLOR_RGB2YUV_I420), "yuv420p")
            frame.pts = pts = max(round(time / TIME_BASE), pts + 1)
            frame.time_base = TIME_BASE
            output.mux(stream.encode(frame))
        output.mux(stream.encode(None))


def write_annotated(
    path: Path, frames: Iterable[Frame], fps: float, boxes: Iterator[tuple[int, Boxes]], labels: dict[int, Label]
) -> None:
    """Frames keep their timestamps, so a sighting's seconds are valid in the annotated video too."""

    def draw_frames() -> Iterator[tuple[float, np.ndarray]]:
        next_entry = next(boxes, None)
        for frame in frames:
            frame_boxes: Boxes = []
            if next_entry and next_entry[0] == frame.index:
                frame_boxes, next_entry = next_entry[1], next(boxes, None)
            image = frame.to_rgb(fit_size(frame, min_height=MIN_HEIGHT)).copy()
            yield frame.time, draw_people(image, frame, [(box, labels[track]) for track, box in frame_boxes])

    write_video(path, draw_frames(), fps)


def draw_people(image: np.ndarray, frame: Frame, people: Iterable[tuple[Iterable[float], Label]]) -> np.ndarray:
    """Draw on `image`, which is `frame` at any size. Labels are drawn over all boxes, and do not overlap."""
    height, width = image.shape[:2]
    line_width, scale = max(1.0, height / 576), np.tile([width / frame.width, height / frame.height], 2)
    scaled_people = [((scale * list(box)).round().astype(int).tolist(), label) for box, label in people]
    for (left, top, right, bottom), label in scaled_people:
        thickness = round(line_width * (1 if label.color == GRAY else 2))
        cv2.rectangle(image, (left, top), (right, bottom), label.color, thickness)
    font, occupied = (cv2.FONT_HERSHEY_SIMPLEX, 0.5 * line_width), list[tuple[int, int, int]]()
    for (left, top, *_), label in scaled_people:
        (text_width, text_height), baseline = cv2.getTextSize(label.text, *font, round(line_width))
        label_width, label_height = text_width + 6, text_height + baseline + 2
        left, top = max(0, min(left - 1, width - label_width)), max(top, label_height)
        while top < height - label_height and any(
            other_left < left + label_width and left < other_right and abs(other_top - top) < label_height
            for other_left, other_right, other_top in occupied
        ):
            top += label_height
        occupied.append((left, left + label_width, top))
        if label.text:
            cv2.rectangle(image, (left, top - label_height), (left + label_width, top), label.color, cv2.FILLED)
            cv2.putText(image, label.text, (left + 3, top - baseline), *font, (0, 0, 0), round(line_width), cv2.LINE_AA)
    return image
