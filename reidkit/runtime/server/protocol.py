"""What the inference server and its clients exchange.

A client has one connection for each model. The connection is a Unix socket in Linux's abstract namespace, and an
unnamed file in /dev/shm for the images. Neither has a path, so both disappear with their processes, even after SIGKILL.

    client: (ServerConfig, kind)    server: LogMessage..., then ModelInfo or an exception
    client: the buffer's descriptor
    client: an image count          server: the outputs, or an exception        (repeated)
"""

import mmap
import os
import pickle
import socket
import struct
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from reidkit.errors import ReidkitError
from reidkit.runtime.card import Kind, ModelCard

KINDS: tuple[Kind, ...] = ("detector", "embedder", "inspector")
BUFFER_BYTES = 2 << 20
"""The shared memory of one connection, unless a single image is larger. Larger calls are sent in parts."""
MIN_CANDIDATE_SCORE = 0.1
"""A detector's candidates below this score are not returned. The tracker's own threshold is not lower."""
DEFAULT_OPENER = "reidkit.runtime.server.process:open_runners"
COUNT = struct.Struct("I")
_CREDENTIALS = struct.Struct("iII")


class ModelPaths(NamedTuple):
    """As `normalize_model` returns them. None selects the bundled model, and `inspector` may be `NO_INSPECTOR`."""

    detector: Path | None = None
    embedder: Path | None = None
    inspector: str | None = None


@dataclass(frozen=True)
class ServerConfig:
    name: str
    """Unique to one command. Its clients on one machine share a server for each GPU."""
    paths: ModelPaths
    device: str
    opener: str
    """`module:function`, where the function takes this config and returns a runner for each of `KINDS`."""


class ModelInfo(NamedTuple):
    card: ModelCard
    fingerprint: str
    device: str


def get_buffer_shape(card: ModelCard) -> tuple[int, int, int, int]:
    return max(BUFFER_BYTES // (card.height * card.width * 3), 1), card.height, card.width, 3


def map_buffer(descriptor: int, card: ModelCard) -> np.ndarray:
    """The mapping lasts as long as the array, even if `descriptor` is closed."""
    return np.frombuffer(mmap.mmap(descriptor, 0), np.uint8).reshape(get_buffer_shape(card))


def check_peer(connection: socket.socket) -> None:
    """An abstract socket has no permissions, so each side checks the other's user before it unpickles anything."""
    _, user_id, _ = _CREDENTIALS.unpack(connection.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, _CREDENTIALS.size))
    if user_id != os.geteuid():
        raise ReidkitError(f"the inference server's socket is in use by another user (uid {user_id})")


def send_message(connection: socket.socket, message: Any) -> None:
    content = pickle.dumps(message, pickle.HIGHEST_PROTOCOL)
    connection.sendall(COUNT.pack(len(content)) + content)


def receive_message(connection: socket.socket) -> Any:
    return pickle.loads(_receive_exactly(connection, receive_count(connection)))


def receive_count(connection: socket.socket) -> int:
    return COUNT.unpack(_receive_exactly(connection, COUNT.size))[0]


def _receive_exactly(connection: socket.socket, size: int) -> bytes:
    content = b""
    while len(content) < size:
        if not (chunk := connection.recv(size - len(content))):
            raise ConnectionResetError
        content += chunk
    return content
