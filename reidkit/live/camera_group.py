"""The cameras of one worker, which the main process polls: directly, or over the pipe of a worker process."""

import threading
import time
from contextlib import suppress
from dataclasses import dataclass, field
from queue import Empty, SimpleQueue

from reidkit.errors import ReidkitError
from reidkit.gallery.loading import Gallery
from reidkit.live.camera import CameraConfig, CameraEvent, CameraStatus
from reidkit.live.camera_loop import CameraControl, CameraLoop
from reidkit.live.threads import start_thread
from reidkit.runtime.child_process import Channel
from reidkit.runtime.pipeline_models import Models

POLL_TIMEOUT_S = 0.1
RECEIVER_TIMEOUT_S = 2.0
"""How long a stopping group waits for threads that are blocked on the network."""


@dataclass(frozen=True)
class GroupControl:
    cameras: list[CameraControl]
    gallery: Gallery | None
    is_gallery_changed: bool
    """`gallery` is sent, and applies, only if this is set."""
    should_stop: bool


@dataclass(frozen=True)
class GroupReport:
    statuses: list[CameraStatus] = field(default_factory=list)
    events: list[CameraEvent] = field(default_factory=list)
    is_finished: bool = True
    error: BaseException | None = None


class CameraGroup:
    """Two threads for each camera. They start at the first `poll`, and have been joined when it reports the end."""

    def __init__(self, configs: list[CameraConfig], models: Models) -> None:
        self._events, self._stop, self._errors = SimpleQueue[CameraEvent](), threading.Event(), list[BaseException]()
        self._loops = [CameraLoop(config, models, self._events.put, self._stop) for config in configs]
        self._receivers: list[threading.Thread] = []
        self._processors: list[threading.Thread] = []

    def poll(self, control: GroupControl) -> GroupReport:
        """Apply `control`, and return at the next event or after `POLL_TIMEOUT_S`."""
        for loop, camera_control in zip(self._loops, control.cameras, strict=True):
            loop.control = camera_control
            if control.is_gallery_changed:
                loop.gallery = control.gallery
        if control.should_stop or self._errors:
            self._stop.set()
        if not self._processors:
            self._receivers = [start_thread(self._errors, loop.stream.receive) for loop in self._loops]
            self._processors = [start_thread(self._errors, loop.process_frames) for loop in self._loops]
        if is_finished := not any(thread.is_alive() for thread in self._processors):
            self.close()
        events = []
        with suppress(Empty):
            events.append(self._events.get(timeout=0 if is_finished else POLL_TIMEOUT_S))
            while True:
                events.append(self._events.get_nowait())
        # Taken after the events, so that each status covers the frames that they came from.
        statuses = [loop.take_status() for loop in self._loops]
        return GroupReport(statuses, events, is_finished, self._errors[0] if self._errors else None)

    def close(self) -> None:
        self._stop.set()
        deadline = time.monotonic() + RECEIVER_TIMEOUT_S
        while self._receivers:
            self._receivers.pop().join(max(deadline - time.monotonic(), 0))
        for thread in self._processors:
            thread.join()


def run_camera_group(channel: Channel) -> None:
    """The entry point of a worker process."""
    worker_config, camera_configs = channel.receive()
    control = channel.receive()
    try:
        group = CameraGroup(camera_configs, worker_config.open_models())
    except ReidkitError as error:
        return channel.send(GroupReport(error=error))
    while True:
        channel.send(group.poll(control))
        control = channel.receive()
