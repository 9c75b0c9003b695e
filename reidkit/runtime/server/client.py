"""Runners whose models are in an inference server. Any client starts the server if it is not running."""

import errno
import hashlib
import logging
import math
import os
import socket
import subprocess
import tempfile
import threading
import weakref
from collections.abc import Callable
from functools import cached_property
from pathlib import Path
from typing import TypeVar

import numpy as np

from reidkit.errors import ReidkitError
from reidkit.runtime.card import Kind, ModelCard
from reidkit.runtime.child_process import MAX_ATTEMPTS, LogMessage, start_python
from reidkit.runtime.runner import run_in_batches
from reidkit.runtime.server import protocol
from reidkit.runtime.server.protocol import BUFFER_BYTES, KINDS, ModelInfo, ServerConfig

log = logging.getLogger(__name__)

SHARED_MEMORY = Path("/dev/shm")
T = TypeVar("T")


class ServerClient:
    """One process's connections to the server of the first GPU in its CUDA_VISIBLE_DEVICES."""

    def __init__(self, config: ServerConfig) -> None:
        self.config = config
        gpu_id = os.environ.get("CUDA_VISIBLE_DEVICES", "0").partition(",")[0].strip()
        self._address = f"\0reidkit-{hashlib.sha256(f'{config.name} {gpu_id}'.encode()).hexdigest()[:32]}"
        self._sockets: weakref.WeakSet[socket.socket] = weakref.WeakSet()
        self._servers: list[subprocess.Popen[bytes]] = []
        self.close = weakref.finalize(self, _release, self._sockets, self._servers)
        """Disconnects, and stops a server that this client started. Other clients then start a new one."""

    def connect(self) -> socket.socket:
        while True:
            if not self.close.alive:
                raise ReidkitError("the models have been closed")
            connection = socket.socket(socket.AF_UNIX)
            self._sockets.add(connection)
            if connection.connect_ex(self._address) == 0:
                protocol.check_peer(connection)
                return connection
            # Only one process can bind the address, so concurrent clients start exactly one server.
            with socket.socket(socket.AF_UNIX) as listener:
                try:
                    listener.bind(self._address)
                except OSError as error:
                    connection.close()
                    if error.errno == errno.EADDRINUSE:
                        continue
                    raise
                listener.listen(socket.SOMAXCONN)
                connection.connect(self._address)
                self._start_server(listener)
                return connection

    def _start_server(self, listener: socket.socket) -> None:
        from reidkit.runtime.server.process import run_server

        self._servers[:] = [server for server in self._servers if server.poll() is None]
        descriptor = listener.fileno()
        self._servers.append(
            # The caller's stdout may carry events, so anything that a library prints goes to stderr.
            start_python(
                run_server, descriptor, environment={}, pass_fds=[descriptor], stdin=subprocess.DEVNULL, stdout=2
            )
        )


def _release(sockets: weakref.WeakSet[socket.socket], servers: list[subprocess.Popen[bytes]]) -> None:
    for connection in list(sockets):
        connection.close()
    for server in servers:
        server.kill()
        server.wait()


class RemoteRunner:
    """A detector's outputs lack the candidates below `MIN_CANDIDATE_SCORE`. A call survives the server's death."""

    card: ModelCard
    fingerprint: str
    device: str

    def __init__(self, client: ServerClient, kind: Kind) -> None:
        self._client, self._kind, self._lock = client, kind, threading.Lock()
        self._connection: tuple[socket.socket, np.ndarray] | None = None
        self._info: ModelInfo | None = None
        self._call_with_retries(lambda *_: None)
        assert self._info
        self.card, self.fingerprint, self.device = self._info

    @cached_property
    def inspector(self) -> "RemoteRunner":
        """The crop inspector of the same server."""
        return RemoteRunner(self._client, "inspector")

    def __call__(self, images: np.ndarray) -> list[np.ndarray]:
        capacity = protocol.get_buffer_shape(self.card)[0]
        if self._kind != "detector" or len(images) <= capacity:
            return run_in_batches(self._run_batch, images, self.card, capacity)
        parts = [self(images[start : start + capacity]) for start in range(0, len(images), capacity)]
        candidate_count = max(scores.shape[1] for _, scores in parts)
        return [
            np.concatenate([_pad_candidates(x, candidate_count) for x in output]) for output in zip(*parts, strict=True)
        ]

    def _run_batch(self, images: np.ndarray) -> list[np.ndarray]:
        def request_outputs(connection: socket.socket, buffer: np.ndarray) -> list[np.ndarray]:
            buffer[: len(images)] = images
            connection.sendall(protocol.COUNT.pack(len(images)))
            if isinstance(reply := protocol.receive_message(connection), ReidkitError):
                while connection.recv(1):  # The server is exiting; the next attempt must not reach it.
                    pass
                raise ConnectionAbortedError(reply)
            return reply

        return self._call_with_retries(request_outputs)

    def _call_with_retries(self, function: Callable[[socket.socket, np.ndarray], T]) -> T:
        with self._lock:
            for attempt in range(1, MAX_ATTEMPTS + 1):
                # A call that is interrupted leaves its reply unread, so its connection is never used again.
                connection, self._connection = self._connection, None
                try:
                    connection = connection or self._connect()
                    result = function(*connection)
                except ConnectionError as error:
                    error_message = (
                        str(error) if isinstance(error, ConnectionAbortedError) else "it may have run out of memory"
                    )
                    if connection:
                        connection[0].close()
                    if attempt < MAX_ATTEMPTS:
                        log.warning("the inference server has stopped (%s); reconnecting", error_message)
                else:
                    self._connection = connection
                    return result
        raise ReidkitError(f"the inference server stopped {MAX_ATTEMPTS} times in a row; {error_message}")

    def _connect(self) -> tuple[socket.socket, np.ndarray]:
        connection = self._client.connect()
        try:
            protocol.send_message(connection, (self._client.config, self._kind))
            while isinstance(reply := protocol.receive_message(connection), LogMessage):
                reply.emit()
            if isinstance(reply, ReidkitError):
                raise reply
            if self._info and self._info.fingerprint != reply.fingerprint:
                raise ReidkitError(f"the {self._kind}'s file has changed while it was in use; run the command again")
            self._info = reply
            return connection, _share_buffer(connection, reply.card)
        except BaseException:
            connection.close()
            raise


def _pad_candidates(output: np.ndarray, candidate_count: int) -> np.ndarray:
    padded = np.zeros((len(output), candidate_count, *output.shape[2:]), output.dtype)
    padded[:, : output.shape[1]] = output
    return padded


def _share_buffer(connection: socket.socket, card: ModelCard) -> np.ndarray:
    with tempfile.TemporaryFile(dir=SHARED_MEMORY) as file:
        try:
            # Without this reservation, a full /dev/shm would end the process with SIGBUS at the first write.
            os.posix_fallocate(file.fileno(), 0, math.prod(protocol.get_buffer_shape(card)))
        except OSError as error:
            usage = os.statvfs(SHARED_MEMORY)
            raise ReidkitError(
                f"cannot allocate shared memory in {SHARED_MEMORY} ({error.strerror}): it has "
                f"{usage.f_blocks * usage.f_frsize >> 20} MB in all, and each worker needs "
                f"{len(KINDS) * BUFFER_BYTES >> 20} MB; in Docker, add --shm-size=512m, or else lower --workers"
            ) from None
        socket.send_fds(connection, [b"\0"], [file.fileno()])
        return protocol.map_buffer(file.fileno(), card)
