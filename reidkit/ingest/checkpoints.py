"""Encrypted checkpoints, which hold extracted tracks until they are committed to a run.

Names depend on all tracks of a camera, so strangers' tracks must outlast their job, and a kill too. They must not be
readable from the run directory. Each checkpoint is therefore encrypted with a key that is derived from its recording's
bytes and is never stored: without that recording it is unreadable, and with it, it reveals nothing new.
"""

import hashlib
import hmac
import io
import json
import os
from dataclasses import asdict, dataclass
from datetime import datetime
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESGCM

from reidkit.errors import ReidkitError
from reidkit.files import write_atomically
from reidkit.ingest.extraction import FootageSummary
from reidkit.media.content import Content
from reidkit.media.frame_directory import find_numbered_frames
from reidkit.media.sources import VideoFile
from reidkit.tracking.track import Crop, Track, Visibility

FORMAT = 1
"""Part of each checkpoint's name. A checkpoint of another format is not found, and its footage is read again."""
SUFFIX = ".checkpoint"
NONCE_BYTES = 12
HEAD_BYTES, SAMPLE_BYTES, SAMPLE_COUNT = 1 << 20, 1 << 14, 16


class CheckpointError(ReidkitError):
    """A checkpoint is missing or corrupt."""


@dataclass(frozen=True)
class CheckpointData:
    summary: FootageSummary
    tracks: list[Track]
    segment_labels: list[str]
    """For a file that was read in segments: the labels of the checkpoints that hold its tracks."""


class CheckpointSet:
    """The checkpoints of one version of one file, for one extraction fingerprint."""

    def __init__(self, directory: Path, file: VideoFile, extraction_fingerprint: str) -> None:
        self._directory, self._secret = directory, _sample_footage(file)
        self._scope = ascii((FORMAT, file.path.name, file.version, extraction_fingerprint))
        self._cipher = AESGCM(self._derive_bytes("key"))

    def save(self, label: str, data: CheckpointData) -> None:
        nonce = os.urandom(NONCE_BYTES)
        with write_atomically(self._get_path(label)) as partial_path:
            partial_path.write_bytes(nonce + self._cipher.encrypt(nonce, _serialize(data), label.encode()))

    def load(self, label: str) -> CheckpointData:
        path = self._get_path(label)
        try:
            stored = path.read_bytes()
            plaintext = self._cipher.decrypt(stored[:NONCE_BYTES], stored[NONCE_BYTES:], label.encode())
        except (FileNotFoundError, InvalidTag, ValueError):
            raise CheckpointError(f"{path}: the checkpoint is missing or corrupt; repeat the command") from None
        return _deserialize(plaintext)

    def delete(self, labels: list[str]) -> None:
        for label in labels:
            self._get_path(label).unlink(missing_ok=True)

    def _get_path(self, label: str) -> Path:
        return self._directory / f"{self._derive_bytes(f'name {label}').hex()[:32]}{SUFFIX}"

    def _derive_bytes(self, purpose: str) -> bytes:
        return hmac.digest(self._secret, f"{self._scope} {purpose}".encode(), "sha256")


def _sample_footage(file: VideoFile) -> bytes:
    """A hash of the file's head and of evenly spaced blocks. It is independent of every hash that a run stores."""
    digest = hashlib.sha256(b"reidkit checkpoint")
    try:
        if file.path.is_dir():
            frames = find_numbered_frames(file.path.iterdir())
            for frame in frames[:: len(frames) // SAMPLE_COUNT + 1]:
                digest.update(frame.read_bytes())
        else:
            with file.path.open("rb") as stream:
                digest.update(stream.read(HEAD_BYTES))
                for index in range(SAMPLE_COUNT):
                    stream.seek(file.size * index // SAMPLE_COUNT)
                    digest.update(stream.read(SAMPLE_BYTES))
    except OSError:  # The file's job reports the cause.
        return os.urandom(32)
    return digest.digest()


def _serialize(data: CheckpointData) -> bytes:
    """Vectors are rounded to float16 as in the store, so names do not depend on where a track was read from."""
    summary, tracks = data.summary, data.tracks
    start = summary.tagged_start and summary.tagged_start.isoformat()
    header = {
        "summary": asdict(summary) | {"scene": summary.scene.hex(), "tagged_start": start},
        "segment_labels": data.segment_labels,
        "tracks": [
            {
                "facts": {name: getattr(track, name) for name in ("number", "start", "end", "weight", "view_index")},
                "view": asdict(track.visibility),
                "crops": [(crop.time, crop.quality, len(crop.jpeg)) for crop in track.crops],
                "path_length": len(track.path),
            }
            for track in tracks
        ],
    }
    np.savez(
        buffer := io.BytesIO(),
        header=np.frombuffer(json.dumps(header, default=lambda scalar: scalar.item()).encode(), np.uint8),
        vectors=np.array([track.vector for track in tracks], np.float16),
        paths=np.concatenate([np.empty((0, 6)), *(track.path for track in tracks)]),
        jpegs=np.frombuffer(b"".join(crop.jpeg for track in tracks for crop in track.crops), np.uint8),
    )
    return buffer.getvalue()


def _deserialize(plaintext: bytes) -> CheckpointData:
    with np.load(io.BytesIO(plaintext)) as arrays:
        header: dict[str, Any] = json.loads(arrays["header"].tobytes())
        vectors, paths, jpegs = arrays["vectors"].astype(np.float32), arrays["paths"], io.BytesIO(arrays["jpegs"])
    path_bounds = pairwise(np.cumsum([0, *(entry["path_length"] for entry in header["tracks"])]))
    tracks = [
        Track(
            **entry["facts"],
            vector=vector,
            crops=tuple(Crop(time, quality, jpegs.read(size)) for time, quality, size in entry["crops"]),
            path=paths[first_row:end_row].copy(),
            visibility=Visibility(**entry["view"]),
        )
        for entry, vector, (first_row, end_row) in zip(header["tracks"], vectors, path_bounds, strict=True)
    ]
    values = header["summary"]
    values |= {
        "scene": bytes.fromhex(values["scene"]),
        "tagged_start": values["tagged_start"] and datetime.fromisoformat(values["tagged_start"]),
        "content": Content(**values["content"]),
    }
    return CheckpointData(FootageSummary(**values), tracks, header["segment_labels"])
