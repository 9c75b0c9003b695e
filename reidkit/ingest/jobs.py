"""A job is the work on one file or segment. It is the same in a thread, in a process and on a cluster."""

import logging
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from reidkit.errors import ReidkitError
from reidkit.media.footage import Footage
from reidkit.media.frame import Frame
from reidkit.media.overrides import VideoOverrides
from reidkit.media.prefetch import prefetch_frames
from reidkit.media.sources import VideoFile, open_footage
from reidkit.media.video import WHOLE_FILE, VideoSegment
from reidkit.runtime.pipeline_models import Models

log = logging.getLogger(__name__)

ProgressCallback = Callable[[int, int], None]
"""Takes the numbers of bytes and of frames that have been read since the last call."""
PROGRESS_INTERVAL_FRAMES = 100
MAX_DECODER_THREADS = 8


@dataclass(frozen=True)
class JobFailure:
    error_message: str


@dataclass(frozen=True)
class Job(ABC):
    """Picklable, like its result, so that it can be sent to workers."""

    file: VideoFile
    overrides: VideoOverrides
    output_path: Path | None = field(default=None, kw_only=True)
    """A file that the job writes, if any. A cluster copies it from the node that ran the job."""

    @property
    def size(self) -> int:
        """How many bytes it reads."""
        return self.file.size

    @abstractmethod
    def execute(self, models: Models, progress: ProgressCallback) -> Any: ...

    def run(self, models: Models, progress: ProgressCallback) -> Any:
        """The result of `execute`, or a `JobFailure`."""
        try:
            return self.execute(models, progress)
        except OSError as error:  # Read errors are ReidkitErrors, so the next file would fail in the same way.
            raise ReidkitError(f"cannot write the results of {self.file.name}: {error}") from error
        except Exception as error:  # No error in one file stops the others.
            log.debug("%s failed", self.file.name, exc_info=True)
            return JobFailure(str(error) if isinstance(error, ReidkitError) else repr(error))

    @contextmanager
    def open_frames(
        self,
        models: Models,
        progress: ProgressCallback,
        segment: VideoSegment = WHOLE_FILE,
        skimmer: Callable[[Frame | None], bool] | None = None,
    ) -> Iterator[tuple[Footage, Iterable[Frame]]]:
        threads = min(models.threads, MAX_DECODER_THREADS)
        footage = open_footage(self.file.path, self.overrides, threads, models.nvdec, segment)
        footage.skim_filter = skimmer

        def report_progress(frames: Iterable[Frame]) -> Iterator[Frame]:
            reported_bytes = reported_frames = 0
            for frame in frames:
                yield frame
                if frame.index - reported_frames >= PROGRESS_INTERVAL_FRAMES:
                    progress(byte_count := footage.bytes_read - reported_bytes, frame.index - reported_frames)
                    reported_bytes, reported_frames = reported_bytes + byte_count, frame.index
            progress(0, footage.frame_count - reported_frames)

        with footage, prefetch_frames(footage) as frames:
            yield footage, report_progress(frames)
