"""One `match` or `index` command on files, from its arguments to the run's outputs."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

from reidkit.cpu import get_cpu_count
from reidkit.directories import format_path
from reidkit.errors import UsageError
from reidkit.gallery.loading import Gallery, open_gallery
from reidkit.ingest.annotation import remove_annotated_videos, update_annotated_videos
from reidkit.ingest.executor import Executor
from reidkit.ingest.extractor import TrackExtractor
from reidkit.ingest.options import Overrides, RunOptions, UpdateRequest
from reidkit.ingest.update import RunUpdate
from reidkit.media.sources import VideoFile, find_videos, to_absolute_path
from reidkit.reports.run import Run
from reidkit.runs.model_terms import record_models
from reidkit.runs.refresh import refresh_run, refresh_store
from reidkit.runs.writer import RunWriter
from reidkit.runtime.bundled import locate_model
from reidkit.runtime.inspectors import NO_INSPECTOR
from reidkit.runtime.pipeline_models import Models
from reidkit.runtime.worker_config import check_worker_count
from reidkit.store import directory as layout
from reidkit.store.settings import RunSettings
from reidkit.store.store import Store


@dataclass(frozen=True)
class _Inputs:
    directory: Path
    origin: str
    root: Path
    files: list[VideoFile]
    options: RunOptions
    overrides: Overrides
    has_embedder: bool
    """Whether the run has stored vectors whose embedder this command keeps."""


@dataclass(frozen=True)
class UpdateSession:
    store: Store
    _request: UpdateRequest
    _inputs: _Inputs
    _executor: Executor
    _gallery: Gallery | None

    def update_run(self) -> Run:
        store, inputs, gallery, embedder = self.store, self._inputs, self._gallery, self._executor.models.embedder
        writer = RunWriter(store, embedder, gallery, inputs.options.false_match_rate)
        extractor = TrackExtractor(store.directory / layout.WORK_DIRECTORY, self._executor)
        source_paths = list(map(to_absolute_path, self._request.sources))
        settings = store.get_settings()
        is_index = settings.indexed or self._request.is_index
        update = RunUpdate(writer, extractor, source_paths, inputs.files, inputs.options, inputs.overrides, is_index)
        if settings.origin != inputs.origin and not is_index:
            update.check_takeover()
        self._store_options()
        update.execute(self._request.prune, lambda: refresh_run(store, embedder, gallery, final=False))
        if inputs.options.save_video:
            refresh_store(store, embedder, gallery)
            update_annotated_videos(store, self._executor)
        elif "save_video" in inputs.overrides:
            remove_annotated_videos(store)
        if writer.has_deleted_tracks:
            (store.directory / layout.RANKING_FILE).unlink(missing_ok=True)
            store.purge_deleted()
        with store.transaction():
            store.put_settings(file_options=store.get_settings().file_options | {"pending_overrides": {}})
        return refresh_run(store, embedder, gallery)

    def _store_options(self) -> None:
        """`pending_overrides` lets the next command resume with this one's options, if this one is interrupted."""
        inputs, options = self._inputs, self._inputs.options
        with self.store.transaction():
            settings = self.store.get_settings()
            file_options = {"save_video": options.save_video, "pending_overrides": inputs.overrides}
            record_models(self.store, self._executor.models.get_settings())
            self.store.put_settings(
                origin=inputs.origin,
                root=str(inputs.root),
                indexed=settings.indexed or self._request.is_index,
                keep_unknown=options.keep_unknown,
                save_tracks=options.save_tracks,
                file_options=settings.file_options | file_options,
            )
            if self._gallery:
                self.store.put_settings(gallery=options.gallery, false_match_rate=options.false_match_rate)


@contextmanager
def open_update_session(request: UpdateRequest) -> Iterator[UpdateSession]:
    """Validate `request`, open its models and gallery, and only then create or lock the run."""
    check_worker_count(request.worker_count)
    inputs = _resolve_inputs(request)
    options = inputs.options
    with ExitStack() as stack:
        models = stack.enter_context(_open_models(request, inputs))
        gallery = None
        if options.gallery and not request.is_index:
            gallery = open_gallery(Path(options.gallery), models.embedder, models.detector)
        executor = Executor(models, request.worker_count)
        if request.ray_address is not None:
            from reidkit.ingest.cluster import connect_cluster

            cluster = stack.enter_context(connect_cluster(request.ray_address, models, request.device))
            executor = Executor(models, cluster=cluster)
        store = stack.enter_context(layout.claim_run(inputs.directory, "match", inputs.origin))
        yield UpdateSession(store, request, inputs, executor, gallery)


def _open_models(request: UpdateRequest, inputs: _Inputs) -> Models:
    """This machine's device selects the embedder only for a new run that it reads itself."""
    options = inputs.options
    if options.model or inputs.has_embedder or request.ray_address is not None:
        return Models.open(options.detector, options.model, request.device, get_cpu_count(), options.inspector)
    return Models.open_for_device(options.detector, request.device, get_cpu_count(), options.inspector)


def _resolve_inputs(request: UpdateRequest) -> _Inputs:
    sources, overrides = request.sources, request.overrides
    origin = "\n".join(sorted(format_path(Path(source).resolve()) for source in sources))
    directory, listing = request.output_directory, None
    if directory is None:
        root, files = listing = _find_files(sources, overrides.get("gallery"))
        name = files[0].path.stem if Path(sources[0]).is_file() and len(files) == 1 else root.name
        directory = layout.choose_default_directory(name or "match", origin)
    layout.check_claim(directory, "match", Path(overrides["gallery"]) if "gallery" in overrides else None)
    settings = None
    if layout.is_run(directory):
        with Store(directory) as store:
            settings = store.get_settings()
        if settings.origin == origin:
            overrides = settings.file_options.get("pending_overrides", {}) | overrides
    if request.is_index:
        overrides = overrides | {"keep_unknown": True}
    options = RunOptions.from_settings(settings, overrides)
    _check_stored_paths(request, directory, options)
    previous_root = _get_extensible_root(settings, request)
    if listing is None or previous_root or options.gallery != request.overrides.get("gallery"):
        listing = _find_files(sources, options.gallery, previous_root)
    if tracks := request.overrides.get("tracks"):
        _check_mot_location(Path(tracks), directory, len(listing[1]))
    has_embedder = bool(settings and settings.model_fingerprint) and "model" not in overrides
    return _Inputs(directory, origin, *listing, options, overrides, has_embedder)


def _check_stored_paths(request: UpdateRequest, directory: Path, options: RunOptions) -> None:
    if not (options.gallery or request.is_index):
        raise UsageError(f"give --gallery, since {directory} has no stored gallery")
    for name in ("model", "detector", "inspector"):
        path = getattr(options, name)
        if path not in (None, NO_INSPECTOR) and name not in request.overrides and not locate_model(path).exists():
            raise UsageError(f"{directory}: its stored --{name} {path} does not exist; give it, or --reset {name}")


def _check_mot_location(location: Path, directory: Path, file_count: int) -> None:
    if not location.exists():
        raise UsageError(f"{location}: no such file or directory")
    if location.resolve().is_relative_to(directory.resolve()):
        raise UsageError(f"{location}: is inside the run, which rewrites its files; copy it elsewhere")
    if file_count > 1 and not location.is_dir():
        raise UsageError(f"{location}: holds the tracks of one video, and there are {file_count}; give a directory")


def _get_extensible_root(settings: RunSettings | None, request: UpdateRequest) -> Path | None:
    """The names in an index stay relative to a directory that contains its earlier sources too."""
    return Path(settings.root) if settings and settings.root and (settings.indexed or request.is_index) else None


def _find_files(
    sources: list[str | Path], gallery: str | None, previous_root: Path | None = None
) -> tuple[Path, list[VideoFile]]:
    """Runs, harvests and the gallery contain images and videos that are not footage."""
    gallery_path = Path(gallery).resolve() if gallery else None
    return find_videos(sources, lambda path: layout.is_output(path) or path.resolve() == gallery_path, previous_root)
