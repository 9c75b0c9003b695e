"""Grouping recordings by camera, from their backgrounds, directories and file names."""

import os
import re
import zlib
from collections import deque
from collections.abc import Sequence
from fnmatch import fnmatchcase
from itertools import count
from pathlib import PurePosixPath
from typing import NamedTuple

import numpy as np

from reidkit.errors import UsageError
from reidkit.files import compute_fingerprint
from reidkit.store.rows import Source
from reidkit.tracking.background import decode_background

# The minimum edge correlation of two backgrounds from one camera. A lower value also groups day with night.
MIN_CORRELATION_SAME_CHANNEL, MIN_CORRELATION_SAME_DIRECTORY, MIN_CORRELATION = 0.2, 0.45, 0.7
MIN_EDGE_STRENGTH = 2.0
"""In gray levels. A background whose edges are mostly weaker is compared by its mean color only."""
MAX_COLOR_DIFFERENCE = 15.0
MAX_PAN_COLUMNS = 8
"""A quarter of the background's width."""
SCENES_PER_CAMERA = 6
"""A recording is compared with this many of each camera's latest backgrounds."""

_CHANNEL = re.compile(r"(?<![a-z])(?:channel|chan|ch|camera|cam|ipc|c|d)[ _-]?(\d\d?)(?![\da-z])", re.IGNORECASE)
_PAN_OFFSETS = [sign * step for step in range(1, MAX_PAN_COLUMNS + 1) for sign in (1, -1)]


class CameraHints(NamedTuple):
    name: str
    size: tuple[int, int]
    scene: bytes
    configured_camera: str = ""


def check_camera_name(name: str) -> str:
    if not (re.fullmatch(r"[^/\\@]{1,100}", name) and name.isprintable()):
        raise UsageError("a camera's name must have 1 to 100 printable characters, and no slash or @")
    return name


def find_configured_camera(camera_rules: Sequence[str], name: str) -> str:
    """The camera of the first rule (`NAME` or `NAME=PATTERN`) that matches the recording `name` or a part of it."""
    parts = name.split("/")
    subpaths = ["/".join(parts[start:end]) for start in range(len(parts)) for end in range(start + 1, len(parts) + 1)]
    for rule in camera_rules:
        camera, separator, pattern = (part.strip() for part in rule.partition("="))
        pattern = pattern.replace("\\", "/").rstrip("/")
        if not separator or any(subpath == pattern or fnmatchcase(subpath, pattern) for subpath in subpaths):
            return check_camera_name(camera)
    return ""


class _SceneDescriptor:
    def __init__(self, hints: CameraHints) -> None:
        self.size = hints.size
        self.channel = int(match[1]) if (match := _CHANNEL.search(hints.name)) else None
        self.directory = re.sub(r"\d{3,}[\d/_.-]*", "#", str(PurePosixPath(hints.name).parent))  # dates and hours
        self.color, edges = decode_background(hints.scene)
        mask = ~np.isnan(edges)
        self.is_textured = mask.mean() > 0.1 and np.quantile(np.abs(edges[mask]), 0.7) > MIN_EDGE_STRENGTH
        self.planes = np.stack([np.nan_to_num(edges), np.nan_to_num(edges) ** 2, mask]).astype(np.float32)
        """The edges, their squares, and the mask of the pixels that nobody occluded."""

    def score_static(self, others: Sequence["_SceneDescriptor"]) -> np.ndarray:
        """Positive for each of `others` that is from the same camera."""
        scores, thresholds = np.full(len(others), -1.0), {}
        for index, other in enumerate(others):
            has_channels = self.channel is not None and other.channel is not None
            if self.size != other.size or (has_channels and self.channel != other.channel):
                continue
            is_same_directory = self.directory == other.directory
            if self.is_textured and other.is_textured:
                threshold = MIN_CORRELATION_SAME_DIRECTORY if is_same_directory else MIN_CORRELATION
                thresholds[index] = MIN_CORRELATION_SAME_CHANNEL if has_channels else threshold
            elif has_channels or is_same_directory:
                scores[index] = 0.1 * (1 - np.abs(self.color - other.color).max() / MAX_COLOR_DIFFERENCE)
        if thresholds:
            correlations = self._correlate([others[index] for index in thresholds], [0])
            scores[list(thresholds)] = correlations - list(thresholds.values())
        return scores

    def score_panned(self, others: Sequence["_SceneDescriptor"]) -> np.ndarray:
        """Like `score_static`, for a camera that has been panned and still writes to the same directory."""
        scores, key = np.full(len(others), -1.0), (self.size, self.channel, self.directory, True)
        indices = [
            index
            for index, other in enumerate(others)
            if (other.size, other.channel, other.directory, other.is_textured) == key
        ]
        if indices and self.is_textured:
            scores[indices] = self._correlate([others[index] for index in indices], _PAN_OFFSETS) - MIN_CORRELATION
        return scores

    def _correlate(self, others: Sequence["_SceneDescriptor"], offsets: Sequence[int]) -> np.ndarray:
        """For each of `others`, the highest edge correlation over the horizontal `offsets`."""
        padded = np.pad(self.planes, [(0, 0), (0, 0), (MAX_PAN_COLUMNS, MAX_PAN_COLUMNS)])
        width = self.planes.shape[2]
        shifted = [padded[..., MAX_PAN_COLUMNS + offset :][..., :width] for offset in offsets]
        edges, squares, masks = np.stack(shifted, axis=-1).reshape(3, -1, len(offsets))
        other_edges, other_squares, other_masks = np.stack([other.planes for other in others], 1).reshape(
            3, len(others), -1
        )
        norms = np.sqrt((other_masks @ squares) * (other_squares @ masks))
        return (other_edges @ edges / (norms + 1e-6)).max(axis=1)


def assign_cameras(sources: Sequence[Source], previous_fingerprint: str = "") -> str:
    """Set each source's `camera`, and return a fingerprint of the inputs and the result.

    Grouping compares each recording with every camera, so it is skipped while `previous_fingerprint` is still valid.
    """
    sources = sorted(sources, key=lambda source: source.name)
    recordings = [
        CameraHints(
            source.name,
            (source.width, source.height),
            source.scene,
            source.read_options.get("camera", "") if source.path else source.camera or source.name,
        )
        for source in sources
    ]
    inputs = compute_fingerprint([(*hints._replace(scene=b""), zlib.crc32(hints.scene)) for hints in recordings])
    if compute_fingerprint(inputs, [source.camera for source in sources]) != previous_fingerprint:
        for source, camera in zip(sources, group_cameras(recordings), strict=True):
            source.camera = camera
    return compute_fingerprint(inputs, [source.camera for source in sources])


def group_cameras(recordings: Sequence[CameraHints]) -> list[str]:
    """The camera name of each recording. A recording without a background is a camera of its own."""
    groups: list[list[int]] = []
    latest_scenes: dict[int, deque[_SceneDescriptor]] = {}
    for index in sorted(range(len(recordings)), key=lambda index: recordings[index].name):
        if (hints := recordings[index]).configured_camera:
            continue
        scene = _SceneDescriptor(hints) if hints.scene else None
        if (group := _find_best_group(scene, latest_scenes) if scene else None) is None:
            group = len(groups)
            groups.append([])
        groups[group].append(index)
        if scene:
            latest_scenes.setdefault(group, deque(maxlen=SCENES_PER_CAMERA)).append(scene)
    cameras = [hints.configured_camera for hints in recordings]
    used_names = set(cameras)
    for members in groups:
        name = base_name = _derive_camera_name([recordings[index].name for index in members])
        suffixes = count(2)
        while name in used_names:
            name = f"{base_name} ({next(suffixes)})"
        used_names.add(name)
        for index in members:
            cameras[index] = name
    return cameras


def _find_best_group(scene: _SceneDescriptor, latest_scenes: dict[int, deque[_SceneDescriptor]]) -> int | None:
    groups = [group for group, scenes in latest_scenes.items() for _ in scenes]
    others = [other for scenes in latest_scenes.values() for other in scenes]
    for score in (scene.score_static, scene.score_panned):
        if (scores := score(others)).max(initial=0) > 0:
            return groups[scores.argmax()]
    return None


def _derive_camera_name(names: list[str]) -> str:
    """The channel, directory or file name prefix that the recordings `names` share."""
    paths = list(map(PurePosixPath, names))
    channels = {match[0] if (match := _CHANNEL.search(name)) else "" for name in names}
    if len(channels) == 1 and any(channels):
        return channels.pop()
    if len(paths) == 1:
        return paths[0].stem
    directory = PurePosixPath(*os.path.commonprefix([path.parent.parts for path in paths])).name  # noqa: RUF071
    prefix = os.path.commonprefix([path.stem for path in paths]).rstrip("0123456789 _-.~")  # noqa: RUF071
    return prefix if len(prefix) > 2 and not directory else directory or "camera"
