"""Deriving a run's files from its store."""

import shutil
from collections.abc import Iterable
from pathlib import Path

from reidkit.files import PARTIAL_PREFIX, write_atomically
from reidkit.reports import tables
from reidkit.reports.evidence import remove_stale_evidence
from reidkit.reports.journeys import build_journeys
from reidkit.reports.mot import write_mot
from reidkit.reports.report import write_report
from reidkit.reports.run import Run
from reidkit.reports.timeline import Timeline
from reidkit.reports.visits.outputs import write_visit_outputs
from reidkit.store import directory as layout
from reidkit.store.rows import Source
from reidkit.store.store import Store

THUMBNAIL_HEIGHT = 256
CSV_FILES = (layout.SIGHTINGS_CSV, layout.TRACKS_CSV, layout.IDENTITIES_CSV, layout.REVIEWS_CSV)


def write_outputs(store: Store) -> Run:
    """Write the CSV files, the report and any missing MOT files. Other connections may be writing to the store."""
    with store.output_lock:
        remove_stale_evidence(store)
        _sync_annotated_videos(store)
        if store.state.get("has_outdated_mot_files"):
            shutil.rmtree(store.directory / layout.MOT_DIRECTORY, ignore_errors=True)
            with store.transaction():
                store.state.put("has_outdated_mot_files", False)
        with store.transaction(write=False):
            run, csv_tables = read_run(store)
            for name in CSV_FILES:
                if name in csv_tables:
                    with write_atomically(store.directory / name) as partial_path:
                        partial_path.write_bytes(tables.to_csv(csv_tables[name]))
                else:
                    (store.directory / name).unlink(missing_ok=True)
            sources = run.sources.values() if store.get_settings().save_tracks else ()
            _write_mot_files(store, [source for source in sources if source.status == "done" and source.keep_boxes])
            write_report(store, run)
            write_visit_outputs(store)
    return run


def read_run(store: Store, identities: bool = True) -> tuple[Run, dict[str, tables.Table]]:
    """Return the run's results, and its CSV tables by file name. Without `identities`, only named tracks are read."""
    settings, sources, reviews = store.get_settings(), store.sources.get_all(), store.reviews.list_all()
    sightings, keep_unknown = store.sightings.list_named(), settings.keep_unknown or store.sources.any_keep_unknown()
    tracks = list(store.sightings.iterate_all()) if keep_unknown and identities else []
    unsure = [sighting for sighting in sightings if sighting.status == "unsure"]
    run = Run(
        store.directory,
        store.names.list_people(),
        [sighting for sighting in sightings if sighting.status == "named"],
        sorted(unsure, key=lambda sighting: sighting.chance),
        sources,
        {failure[0]: failure[1] for failure in settings.gallery_failures} | _collect_failures(sources.values()),
        build_journeys(tracks, Timeline(sources.values())),
        settings.model_terms,
    )
    csv_tables = {layout.SIGHTINGS_CSV: tables.build_sightings_table(run.sightings, sources, reviews)}
    if keep_unknown:
        confidences = store.identities.get_confidences() if identities else {}
        csv_tables[layout.TRACKS_CSV] = tables.build_tracks_table(tracks, sources, reviews)
        csv_tables[layout.IDENTITIES_CSV] = tables.build_identities_table(run.identities, sources, confidences)
    if reviews:
        reviewed_tracks = store.sightings.get_by_ids(review.track_id for review in reviews)
        csv_tables[layout.REVIEWS_CSV] = tables.build_reviews_table(reviews, reviewed_tracks)
    return run, csv_tables


def remove_outputs(directory: Path) -> None:
    """Delete the files that show tracks, when they are out of date and cannot be rewritten."""
    shutil.rmtree(directory / layout.IMAGES_DIRECTORY, ignore_errors=True)
    for name in (*CSV_FILES, layout.REPORT_FILE, layout.RANKING_FILE, layout.VISITS_CSV, layout.VISITS_REPORT):
        (directory / name).unlink(missing_ok=True)


def prune_directory(directory: Path, retained_paths: set[Path]) -> None:
    """Delete all files below `directory` except `retained_paths` and partial files, and then the empty directories."""
    for path in sorted(directory.rglob("*"), reverse=True) + [directory] * directory.is_dir():
        if path.is_dir():
            if not any(path.iterdir()):
                path.rmdir()
        elif path not in retained_paths and not path.name.startswith(PARTIAL_PREFIX):
            path.unlink(missing_ok=True)


def _collect_failures(sources: Iterable[Source]) -> dict[str, str]:
    return {
        source.name: source.error_message or "; ".join(source.notes)
        for source in sources
        if source.error_message or source.status == "failed"
    }


def _write_mot_files(store: Store, sources: list[Source]) -> None:
    """Any change to a source's tracks deletes its file, so an existing file is up to date."""
    paths = {layout.get_tracks_path(store.directory, source.name): source for source in sources}
    prune_directory(store.directory / layout.MOT_DIRECTORY, set(paths))
    for path, source in paths.items():
        if not path.exists():
            write_mot(path, store.tracks.iterate_paths(source))


def _sync_annotated_videos(store: Store) -> None:
    """Rename each annotated video after its source, and delete those that no source refers to."""
    directory, sources = store.directory / layout.ANNOTATED_DIRECTORY, store.sources.list_all(annotated=True)
    for source in sorted(sources, key=lambda source: source.has_footage):
        name = layout.get_annotated_name(source.name)
        if name != source.annotated_name and all(other.annotated_name != name for other in sources):
            if (directory / source.annotated_name).is_file():
                (directory / name).parent.mkdir(parents=True, exist_ok=True)
                (directory / source.annotated_name).replace(directory / name)
            source.annotated_name = name
            with store.transaction():
                store.sources.put(source)
    prune_directory(directory, {directory / source.annotated_name for source in sources})
