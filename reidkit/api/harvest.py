"""Collecting crops of everyone in a user's own video or run, as a directory that `train` and `eval` read."""

from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

from reidkit.cpu import get_cpu_count
from reidkit.errors import UsageError
from reidkit.ingest.executor import Executor
from reidkit.ingest.extraction import ExtractionJob
from reidkit.ingest.extractor import TrackExtractor
from reidkit.ingest.harvesting import harvest_files, harvest_run
from reidkit.live.maintenance import open_run
from reidkit.media.overrides import VideoOverrides
from reidkit.media.sources import find_videos
from reidkit.reports.harvest_directory import check_harvest, open_harvest
from reidkit.runs.arguments import Paths, to_list
from reidkit.runs.lookup import require_keep_unknown
from reidkit.runtime.models import Model
from reidkit.runtime.pipeline_models import Models
from reidkit.runtime.worker_config import check_worker_count
from reidkit.store.directory import WORK_DIRECTORY, is_output, is_run
from reidkit.tracking.pipeline import TrackingOptions
from reidkit.tracking.zones import Zones, parse_zones

MAX_CROPS = 100


@dataclass(frozen=True)
class Harvest:
    """The numbers of tracks and crops that the call added, and the error message for each unusable video."""

    folder: Path
    tracks: int
    crops: int
    failures: dict[str, str]


def harvest(
    sources: Paths,
    out: str | Path,
    *,
    model: Model = None,
    detector: Model = None,
    inspector: Model = None,
    device: str = "auto",
    min_height: int | None = None,
    crops: int = 8,
    fps: float | None = None,
    aspect: float | None = None,
    workers: int | None = None,
    rotate: int = 0,
    ignore: Zones = (),
) -> Harvest:
    """From runs that keep everyone, write a directory in `out` for each identity; from videos, one for each track.

    A track gives up to `crops` clear crops. Each track is harvested once, so those that have been sorted or deleted
    stay that way.
    """
    check_worker_count(workers)
    if not 1 <= crops <= MAX_CROPS:
        raise UsageError(f"crops must be between 1 and {MAX_CROPS}, got {crops}")
    source_paths: list[str | Path] = to_list(sources)
    check_harvest(directory := Path(out))
    run_directories = [Path(source) for source in source_paths if is_run(Path(source))]
    if 0 < len(run_directories) < len(source_paths):
        raise UsageError("harvest runs and videos with separate commands")
    with ExitStack() as stack:
        if run_directories:
            stores = [stack.enter_context(open_run(run_directory)) for run_directory in run_directories]
            for store in stores:
                require_keep_unknown(store)
            target = stack.enter_context(open_harvest(directory))
            for store in stores:
                harvest_run(target, store, crops)
            return Harvest(directory, target.track_count, target.crop_count, {})
        options = TrackingOptions(min_height, parse_zones(ignore), crops)
        overrides = VideoOverrides(fps, aspect, rotate)
        jobs = [ExtractionJob(file, overrides, options) for file in find_videos(source_paths, is_output)[1]]
        models = stack.enter_context(Models.open(detector, model, device, get_cpu_count(), inspector=inspector))
        target = stack.enter_context(open_harvest(directory))
        extractor = TrackExtractor(directory / WORK_DIRECTORY, Executor(models, workers))
        harvest_files(target, extractor, jobs, models.embedder)
        return Harvest(directory, target.track_count, target.crop_count, extractor.failures)
