"""Child processes that exchange pickled messages with their parent over pipes.

Unlike `multiprocessing`, they do not import the caller's main script, and they exit when their parent is killed.
"""

import contextlib
import logging
import os
import pickle
import subprocess
import sys
import threading
import traceback
from collections.abc import Callable, Mapping
from importlib import import_module
from queue import SimpleQueue
from typing import IO, Any, NamedTuple

from reidkit.cpu import SINGLE_THREAD_ENVIRONMENT

MAX_ATTEMPTS = 3
"""How many times work is started when the process that does it keeps dying."""


class WorkerLostError(Exception):
    """The process or the cluster node that was doing some work has died."""


class Channel(NamedTuple):
    """The child's end of the pipes."""

    send: Callable[[Any], None]
    """Thread-safe."""
    receive: Callable[[], Any]
    """Blocks until the next message arrives."""


class LogMessage(NamedTuple):
    """A log record of another process."""

    logger_name: str
    level: int
    text: str

    def emit(self) -> None:
        logging.getLogger(self.logger_name).log(self.level, "%s", self.text)


class LogForwarder(logging.Handler):
    def __init__(self, send: Callable[[LogMessage], None]) -> None:
        super().__init__()
        self._send = send

    def emit(self, record: logging.LogRecord) -> None:
        with contextlib.suppress(OSError):  # The receiver has exited.
            self._send(LogMessage(record.name, record.levelno, record.getMessage()))


def start_python(
    function: Callable[..., None], *arguments: object, environment: Mapping[str, str], **options: Any
) -> subprocess.Popen[bytes]:
    """Call `function` in a new interpreter that has this one's `sys.path`. `options` go to `Popen`."""
    imports = f"import sys; sys.path[:] = sys.argv[1:]; from {function.__module__} import {function.__name__}"
    return subprocess.Popen(
        [sys.executable, "-c", f"{imports}; {function.__name__}(*{arguments!r})", *sys.path],
        env=os.environ | SINGLE_THREAD_ENVIRONMENT | dict(environment),
        start_new_session=True,  # Only the parent receives Ctrl-C, and then stops its children.
        **options,
    )


class ChildProcess:
    """Runs `target(channel)` in a new process, and is the parent's end of that channel.

    `send` and `receive` raise `WorkerLostError` once the process has died.
    """

    def __init__(self, target: Callable[[Channel], None], environment: Mapping[str, str]) -> None:
        self._process = start_python(
            run_child,
            target.__module__,
            target.__name__,
            environment=environment,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
        )
        assert self._process.stdin and self._process.stdout
        self._writer, self._reader = _PipeWriter(self._process.stdin), self._process.stdout

    def send(self, message: Any) -> None:
        try:
            self._writer.send(message)
        except (OSError, ValueError):  # ValueError: `close` has closed the pipe.
            raise WorkerLostError from None

    def receive(self) -> Any:
        try:
            while isinstance(message := pickle.load(self._reader), LogMessage):
                message.emit()
        except (EOFError, pickle.UnpicklingError):
            raise WorkerLostError from None
        return message

    def close(self) -> None:
        with contextlib.suppress(OSError), self._process:
            self._process.kill()


class _PipeWriter:
    def __init__(self, pipe: IO[bytes]) -> None:
        self._pipe, self._lock = pipe, threading.Lock()

    def send(self, message: Any) -> None:
        content = pickle.dumps(message, pickle.HIGHEST_PROTOCOL)
        with self._lock:
            self._pipe.write(content)
            self._pipe.flush()


def run_child(module_name: str, function_name: str) -> None:
    """The child's entry point. The main thread reads the pipe, so it notices the parent's death during any work."""
    writer, messages = _PipeWriter(os.fdopen(os.dup(1), "wb")), SimpleQueue[Any]()
    os.dup2(2, 1)  # Output from libraries must not corrupt the pipe.
    logger = logging.getLogger("reidkit")
    logger.setLevel(logging.INFO)
    logger.addHandler(LogForwarder(writer.send))
    target = getattr(import_module(module_name), function_name)

    def run_target() -> None:
        try:
            target(Channel(writer.send, messages.get))
        except BrokenPipeError:  # The parent has exited.
            pass
        except BaseException:
            traceback.print_exc()
        os._exit(1)

    threading.Thread(target=run_target, name="reidkit-worker").start()
    try:
        while True:
            messages.put(pickle.load(sys.stdin.buffer))
    except (EOFError, pickle.UnpicklingError):
        pass
    except BaseException:
        traceback.print_exc()
    os._exit(1)
