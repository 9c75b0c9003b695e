"""Spreading the cameras over workers, and restarting a worker that dies."""

import logging
import math
import threading
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass, replace

from reidkit.cpu import get_cpu_count
from reidkit.live import camera_loop
from reidkit.live.camera import Camera, CameraEvent
from reidkit.live.camera_group import CameraGroup, GroupControl, GroupReport, run_camera_group
from reidkit.live.camera_loop import CameraControl
from reidkit.live.gallery import LiveGallery
from reidkit.runtime.child_process import ChildProcess, WorkerLostError
from reidkit.runtime.pipeline_models import Models
from reidkit.runtime.worker_config import WorkerConfig, create_worker_configs

log = logging.getLogger(__name__)

WORKER_LOST = "its worker process died, and may have run out of memory"
CAMERAS_PER_WORKER = 8
"""Decoding and the networks release the GIL, so this many share a process well. Each process takes about 120 MB."""


@dataclass(frozen=True)
class CameraWorker:
    cameras: list[Camera]
    models: Models | WorkerConfig
    """With a config, the cameras run in a process of their own."""
    gallery: LiveGallery

    def run_cameras(
        self, publish: Callable[[CameraEvent], None], record_delay: Callable[[str, float], None], stop: threading.Event
    ) -> None:
        """Returns when `stop` is set or every source has ended. Like a camera, a dead worker is retried for ever."""
        while True:
            try:
                return self._poll_until_finished(publish, record_delay, stop)
            except WorkerLostError:
                for camera in self.cameras:
                    if camera.problem != WORKER_LOST:
                        log.warning("%s: %s; trying again", camera.name, WORKER_LOST)
                    camera.apply_status(replace(camera.status, problem=WORKER_LOST))
                    self._publish_events(camera.create_closing_events(), publish)
            if stop.wait(camera_loop.RETRY_S):
                return

    def _poll_until_finished(
        self, publish: Callable[[CameraEvent], None], record_delay: Callable[[str, float], None], stop: threading.Event
    ) -> None:
        sent_snapshot, report = None, GroupReport(is_finished=False)
        with self._open_group() as poll:
            while not report.is_finished:
                controls = [CameraControl(camera.options, camera.preview_request) for camera in self.cameras]
                snapshot = self.gallery.snapshot
                is_changed, sent_snapshot = snapshot is not sent_snapshot, snapshot
                report = poll(
                    GroupControl(controls, snapshot.gallery if is_changed else None, is_changed, stop.is_set())
                )
                for camera, status in zip(self.cameras, report.statuses, strict=False):
                    camera.apply_status(status)
                    for delay_s in status.delays:
                        record_delay(camera.name, delay_s)
                self._publish_events(report.events, publish)
        if report.error:
            raise report.error

    def _publish_events(self, events: list[CameraEvent], publish: Callable[[CameraEvent], None]) -> None:
        for event in events:
            next(camera for camera in self.cameras if camera.name == event.camera).apply_event(event.event)
            publish(event)

    @contextmanager
    def _open_group(self) -> Iterator[Callable[[GroupControl], GroupReport]]:
        configs = [camera.get_config() for camera in self.cameras]
        if isinstance(self.models, Models):
            with closing(CameraGroup(configs, self.models)) as group:
                yield group.poll
            return
        with closing(ChildProcess(run_camera_group, self.models.environment)) as process:

            def poll_process(control: GroupControl) -> GroupReport:
                process.send(control)
                return process.receive()

            process.send((self.models, configs))
            yield poll_process


def create_camera_workers(
    cameras: list[Camera], models: Models, gallery: LiveGallery, worker_count: int | None
) -> list[CameraWorker]:
    """By default one worker for each CAMERAS_PER_WORKER, up to one a core. A single worker runs in this process."""
    default_count = min(math.ceil(len(cameras) / CAMERAS_PER_WORKER), get_cpu_count())
    worker_count = min(worker_count or default_count, len(cameras))
    if worker_count == 1:
        return [CameraWorker(cameras, models, gallery)]
    configs = create_worker_configs(models, worker_count, models.threads)
    return [CameraWorker(cameras[index::worker_count], config, gallery) for index, config in enumerate(configs)]
