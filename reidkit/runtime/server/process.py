"""The server process. It exits when its last client disconnects, or when a model fails."""

import logging
import os
import select
import socket
import threading
from contextlib import ExitStack, suppress
from functools import partial
from importlib import import_module

import numpy as np

from reidkit.cpu import get_cpu_count
from reidkit.errors import ReidkitError
from reidkit.runtime import nvidia
from reidkit.runtime.card import Kind
from reidkit.runtime.child_process import LogForwarder
from reidkit.runtime.cuda_runner import CudaRunner
from reidkit.runtime.models import get_inspector
from reidkit.runtime.pipeline_models import Models
from reidkit.runtime.runner import Runner
from reidkit.runtime.server import protocol
from reidkit.runtime.server.protocol import KINDS, MIN_CANDIDATE_SCORE, ModelInfo, ServerConfig

POLL_INTERVAL_S = 0.2
CLIENT_TIMEOUT_S = 30.0
"""A client that stalls for this long in the middle of a message is disconnected."""


class ModelService:
    """Serves one model in its own thread, so one model's copies overlap with another's computation.

    A batch is every request that arrived while the previous batch ran. No request waits for a batch to fill.
    """

    def __init__(self, runner: Runner, stop: threading.Event) -> None:
        self.runner, self._stop = runner, stop
        self.clients: dict[int, tuple[socket.socket, np.ndarray]] = {}
        """Each connection and its image buffer, by file descriptor."""
        self._poller = select.epoll()

    def add_client(self, connection: socket.socket, buffer: np.ndarray) -> None:
        self.clients[connection.fileno()] = connection, buffer
        self._poller.register(connection, select.EPOLLIN)

    def serve_clients(self) -> None:
        try:
            while not self._stop.is_set():
                if requests := self._read_requests():
                    self._run_batch(requests)
        finally:
            self._stop.set()

    def _read_requests(self) -> list[tuple[socket.socket, np.ndarray]]:
        requests = []
        for descriptor, _ in self._poller.poll(POLL_INTERVAL_S):
            connection, buffer = self.clients[descriptor]
            try:
                requests.append((connection, buffer[: protocol.receive_count(connection)]))
            except OSError:
                self._remove_client(connection)
        return requests

    def _run_batch(self, requests: list[tuple[socket.socket, np.ndarray]]) -> None:
        try:
            outputs = self.runner(np.concatenate([x for _, x in requests]) if len(requests) > 1 else requests[0][1])
        except Exception as error:
            # A CUDA error can leave the context unusable, so the clients retry on a new server.
            self._stop.set()
            for connection, _ in requests:
                self._reply(connection, _to_portable_error(error))
            return
        start, is_detector = 0, self.runner.card.kind == "detector"
        for connection, images in requests:
            results = [output[start : start + len(images)] for output in outputs]
            start += len(images)
            self._reply(connection, _select_candidates(*results) if is_detector else results)

    def _reply(self, connection: socket.socket, message: object) -> None:
        try:
            protocol.send_message(connection, message)
        except OSError:
            self._remove_client(connection)

    def _remove_client(self, connection: socket.socket) -> None:
        self._poller.unregister(connection)
        del self.clients[connection.fileno()]
        connection.close()


def _select_candidates(boxes: np.ndarray, scores: np.ndarray) -> list[np.ndarray]:
    """The candidates that reach the threshold in any of a request's images, in their original order."""
    columns = (scores >= MIN_CANDIDATE_SCORE).any(axis=0).nonzero()[0]
    return [boxes.take(columns, axis=1), scores.take(columns, axis=1)]


def _to_portable_error(error: Exception) -> ReidkitError:
    """Other exception types may not unpickle in a client."""
    return error if isinstance(error, ReidkitError) else ReidkitError(f"the inference server failed with {error!r}")


def open_runners(config: ServerConfig) -> list[Runner]:
    models = Models.open_in_process(config.paths, config.device, get_cpu_count())
    return [models.detector, models.embedder, get_inspector(models.embedder)]


class InferenceServer:
    def __init__(self, listener: socket.socket) -> None:
        self._listener, self._stop, self._threads = listener, threading.Event(), ExitStack()
        self._services: dict[Kind, ModelService] = {}

    def serve_clients(self) -> None:
        """The process that started the server has already connected, so there is at least one client."""
        self._listener.settimeout(POLL_INTERVAL_S)
        with self._threads, self._listener:
            try:
                while not self._stop.is_set():
                    try:
                        self._accept_client(self._listener.accept()[0])
                    except TimeoutError:
                        if not any(service.clients for service in self._services.values()):
                            break
            finally:
                self._stop.set()

    def _accept_client(self, connection: socket.socket) -> None:
        connection.settimeout(CLIENT_TIMEOUT_S)
        try:
            protocol.check_peer(connection)
        except ReidkitError:
            return connection.close()
        try:
            config, kind = protocol.receive_message(connection)
            self._services = self._services or self._start_services(config, connection)
            runner = self._services[kind].runner
            protocol.send_message(connection, ModelInfo(runner.card, runner.fingerprint, runner.device))
            for descriptor in socket.recv_fds(connection, 1, 1)[1]:  # None arrives if the client has failed.
                with os.fdopen(descriptor):
                    return self._services[kind].add_client(connection, protocol.map_buffer(descriptor, runner.card))
        except (ConnectionError, TimeoutError):
            pass
        except Exception as error:
            with suppress(OSError):
                protocol.send_message(connection, _to_portable_error(error))
        connection.close()

    def _start_services(self, config: ServerConfig, connection: socket.socket) -> dict[Kind, ModelService]:
        """All models load before any is served, since CUDA graphs cannot be captured beside other GPU work."""
        module_name, _, function_name = config.opener.partition(":")
        opener = getattr(import_module(module_name), function_name)
        logger, forwarder = logging.getLogger("reidkit"), LogForwarder(partial(protocol.send_message, connection))
        logger.setLevel(logging.INFO)
        logger.addHandler(forwarder)
        try:
            if config.device != "cpu" and nvidia.find_gpu():
                nvidia.enable_blocking_sync()  # Spinning would take a core from the workers.
            runners = opener(config)
        finally:
            logger.removeHandler(forwarder)
        services = {kind: ModelService(runner, self._stop) for kind, runner in zip(KINDS, runners, strict=True)}
        for kind, service in services.items():
            thread = threading.Thread(target=service.serve_clients, name=f"reidkit-{kind}")
            thread.start()
            self._threads.callback(thread.join)
        return services


def run_server(listener_descriptor: int) -> None:
    CudaRunner.uses_single_batch_size = True
    InferenceServer(socket.socket(fileno=listener_descriptor)).serve_clients()
    os._exit(0)  # Skips the CUDA libraries' slow teardown.
