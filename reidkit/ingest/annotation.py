"""A run's annotated videos. Each takes a second pass over its file, since names are known only after the first."""

import logging
import shutil
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from reidkit.ingest.executor import Executor
from reidkit.ingest.fingerprints import compute_annotation_fingerprint
from reidkit.ingest.jobs import Job, JobFailure, ProgressCallback
from reidkit.media.overrides import VideoOverrides
from reidkit.media.sources import VideoFile
from reidkit.reports.annotate import Label, make_label, write_annotated
from reidkit.reports.mot import iterate_frame_boxes
from reidkit.runtime.pipeline_models import Models
from reidkit.store.directory import ANNOTATED_DIRECTORY, WORK_DIRECTORY, get_annotated_name
from reidkit.store.rows import Source
from reidkit.store.store import Store

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class AnnotationJob(Job):
    paths: list[tuple[int, np.ndarray]]
    labels: dict[int, Label]

    def execute(self, models: Models, progress: ProgressCallback) -> None:
        assert self.output_path
        with self.open_frames(models, progress) as (footage, frames):
            write_annotated(self.output_path, frames, footage.fps, iterate_frame_boxes(self.paths), self.labels)


def update_annotated_videos(store: Store, executor: Executor) -> None:
    """Write the annotated videos that are missing or out of date."""
    directory, work_directory = store.directory / ANNOTATED_DIRECTORY, store.directory.absolute() / WORK_DIRECTORY
    stale_sources = {
        source.name: source
        for source in sorted(store.sources.list_all(), key=lambda source: -source.content.size)
        if source.status == "done" and source.has_footage and not source.error_message
        if source.annotation_fingerprint != compute_annotation_fingerprint(source, _make_labels(store, source))
        or not (directory / source.annotated_name).is_file()
    }
    if not stale_sources:
        return

    def create_job(source: Source) -> AnnotationJob:
        file = VideoFile(source.path or Path(), source.name, source.content.size, source.content.version)
        with store.transaction(write=False):
            paths, labels = list(store.tracks.iterate_paths(source)), _make_labels(store, source)
        overrides = VideoOverrides.from_mapping(source.read_options)
        return AnnotationJob(file, overrides, paths, labels, output_path=work_directory / f"{source.id}.output")

    def handle_result(job: AnnotationJob, failure: JobFailure | None) -> None:
        with store.transaction():
            source = store.sources.find_by_name(job.file.name) or stale_sources[job.file.name]
            labels = _make_labels(store, source)
            if failure:
                source.error_message = f"its annotated copy could not be written: {failure.error_message}"
                log.error("%s: %s", source.name, source.error_message)
            elif labels != job.labels:  # The video may show a track or a name that has been erased meanwhile.
                log.warning("%s: edited while it was being annotated; repeat the command for its copy", source.name)
            else:
                source.annotated_name = _choose_name(store, source)
                source.annotation_fingerprint = compute_annotation_fingerprint(source, labels)
                (directory / source.annotated_name).parent.mkdir(parents=True, exist_ok=True)
                assert job.output_path
                job.output_path.replace(directory / source.annotated_name)
            store.sources.put(source)

    work_directory.mkdir(exist_ok=True)
    try:
        jobs = map(create_job, stale_sources.values())
        total_size = sum(source.content.size for source in stale_sources.values())
        executor.run(f"Annotating {len(stale_sources):,} video(s)", jobs, total_size, handle_result)
    finally:
        shutil.rmtree(work_directory, ignore_errors=True)


def remove_annotated_videos(store: Store) -> None:
    """Remove those that can be written again. The files are deleted when the outputs are next written."""
    with store.transaction():
        for source in store.sources.list_all(annotated=True):
            if source.has_footage and not source.error_message:
                source.annotated_name = ""
                store.sources.put(source)


def _make_labels(store: Store, source: Source) -> dict[int, Label]:
    return {sighting.track: make_label(sighting) for sighting in store.sightings.list_for_video(source.name)}


def _choose_name(store: Store, source: Source) -> str:
    used_names = {other.annotated_name for other in store.sources.list_all(annotated=True) if other.id != source.id}
    name = get_annotated_name(source.name)
    while name in used_names:
        name += ".mp4"
    return name
