"""The gallery: a directory of NAME/photo files, and the vectors of those photos."""

import logging
import math
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np

from reidkit.errors import ReadError, ReidkitError, UsageError
from reidkit.files import compute_fingerprint, compute_sha256
from reidkit.gallery import cache
from reidkit.gallery.borders import find_content_box
from reidkit.gallery.layout import list_gallery
from reidkit.gallery.photos import MultiplePeopleError, find_person, measure_clarity
from reidkit.gallery.templates import MIN_OUTFIT_PHOTOS, Templates, find_outliers, make_templates
from reidkit.media.photo import limit_height, read_photo
from reidkit.progress import Progress
from reidkit.runtime.runner import Runner
from reidkit.tracking.boxes import crop_box
from reidkit.tracking.color import to_gray
from reidkit.tracking.embedding import embed_crops
from reidkit.tracking.observations import MAX_CROP_HEIGHT
from reidkit.tracking.track import Box

BATCH_SIZE = 8
METADATA_COLUMNS = 8
"""A cached row is the person's box, `box is not None`, contrast, sharpness, `has_border`, and then the vector."""

OUTLIER_MESSAGE = (
    "is unlike the person's other photos, and is left out; "
    f"if it shows them in other clothes, add {MIN_OUTFIT_PHOTOS} or more photos of that outfit"
)

Rows = dict[Path, np.ndarray]

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Photo:
    path: Path
    person: str
    box: Box | None
    """The person's box, unless the whole photo is used."""
    width: int
    height: int
    """The person's size in pixels."""
    contrast: float = math.inf
    sharpness: float = math.inf
    has_border: bool = False
    is_outlier: bool = False
    """Whether it is left out of the templates, since it probably shows another person."""

    def read(self) -> np.ndarray:
        """The person's crop."""
        image = read_photo(self.path)
        return crop_box(image, self.box) if self.box else image


@dataclass(frozen=True, eq=False)
class Gallery:
    photos: list[Photo]
    vectors: np.ndarray
    """One row for each photo."""
    calibration: dict[str, Any]
    """From the card of the model that computed `vectors`."""
    fingerprint: str = ""
    failures: tuple[tuple[Path, str], ...] = ()
    """The unusable photos, each with its error message."""
    unreadable_count: int = 0
    """How many of `failures` are I/O errors, which may be transient."""
    digests: tuple[str, ...] = ()
    """One for each photo."""
    gray_vectors: np.ndarray | Callable[[], np.ndarray] | None = None
    """The vectors of the photos in grayscale, or a function that computes them. With None, `vectors` are used."""

    @cached_property
    def grayscale(self) -> "Gallery":
        """The gallery that grayscale tracks are compared with."""
        vectors = self.gray_vectors() if callable(self.gray_vectors) else self.gray_vectors
        return self if vectors is None else replace(self, vectors=vectors, gray_vectors=None)

    @cached_property
    def names(self) -> list[str]:
        return sorted({photo.person for photo in self.photos})

    @cached_property
    def person_indices(self) -> np.ndarray:
        """For each photo, its person's index in `names`."""
        indices = {name: index for index, name in enumerate(self.names)}
        return np.array([indices[photo.person] for photo in self.photos])

    @cached_property
    def templates(self) -> Templates:
        is_used = np.array([not photo.is_outlier for photo in self.photos])
        return make_templates(self.vectors[is_used], self.person_indices[is_used], self.calibration)

    @property
    def centroids(self) -> np.ndarray:
        """For each name, the L2-normalized mean of its photos' vectors."""
        return self.templates.vectors[: len(self.names)]


def open_gallery(
    directory: Path,
    embedder: Runner,
    detector: Runner,
    previous: Gallery | None = None,
    quietly: bool = False,
    *,
    preload: bool = False,
) -> Gallery:
    """Read `directory`, and embed the photos that are not cached for these models.

    A photo with an I/O error keeps its entry from the `previous` gallery. With `preload`, the grayscale vectors and
    all templates are computed now, so the result is plain data that refers to no model and no open file. Otherwise
    the first grayscale track triggers that work.
    """
    with suppress(FileNotFoundError):
        directory.stat()  # any other OSError is not a usage error
    if not directory.is_dir():
        raise UsageError(f"the gallery {directory} is not a directory")
    layout = list_gallery(directory)
    errors: dict[Path, Exception] = {Path(error.filename): error for error in layout.read_errors}
    digests = _compute_digests(layout.photos, errors)
    fingerprints = embedder.fingerprint, detector.fingerprint
    embed_photos = partial(_embed_photos, embedder=embedder, detector=detector, errors=errors)
    rows = _load_rows(cache.get_cache_path(directory, *fingerprints), digests, embed_photos)
    messages = layout.error_messages | {path: _describe_error(path, error) for path, error in errors.items()}
    for path, message in () if quietly else sorted(messages.items()):
        log.warning("%s: %s", path, message)
    entries = {
        path: (_parse_photo(path, layout.photos[path], row), row[METADATA_COLUMNS:], digests[path])
        for path, row in rows.items()
    }
    unreadable = {path for path, error in errors.items() if isinstance(error, OSError | ReadError)}
    if previous and unreadable:
        for photo, vector, digest in zip(previous.photos, previous.vectors, previous.digests, strict=True):
            if not unreadable.isdisjoint([photo.path, *photo.path.parents]):
                entries[photo.path] = photo, vector, digest
    if not entries:
        raise UsageError(f"the gallery {directory} has no usable photos; store each person's as NAME/photo.jpg")
    photos, vectors, photo_digests = zip(*entries.values(), strict=True)
    content = [(photo.person, digest) for photo, digest in zip(photos, photo_digests, strict=True)]
    gallery = Gallery(
        list(photos),
        np.stack(vectors),
        embedder.card.calibration,
        compute_fingerprint(*fingerprints, content),
        tuple(sorted(messages.items())),
        len(unreadable),
        photo_digests,
    )
    is_outlier = find_outliers(gallery.vectors, gallery.person_indices, gallery.calibration).tolist()
    gallery = replace(
        gallery, photos=[replace(photo, is_outlier=flag) for photo, flag in zip(photos, is_outlier, strict=True)]
    )
    if not quietly:
        _log_corrections(gallery)
    embed_gray = partial(_embed_gray, gallery, cache.get_cache_path(directory, *fingerprints, "grey"), embedder)
    gallery = replace(gallery, gray_vectors=embed_gray() if preload else embed_gray)
    if preload:
        _ = gallery.templates, gallery.grayscale.templates  # fills the cached properties
    return gallery


def _log_corrections(gallery: Gallery) -> None:
    for photo in gallery.photos:
        if photo.is_outlier:
            log.warning("%s %s", photo.path, OUTLIER_MESSAGE)
    if border_count := sum(photo.has_border for photo in gallery.photos):
        log.info("Trimmed a uniform border from %d gallery photo(s)", border_count)


def _embed_gray(gallery: Gallery, cache_path: Path, embedder: Runner) -> np.ndarray:
    """A photo that can no longer be read keeps its color vector."""
    photos = {photo.path: photo for photo in gallery.photos}

    def embed_batch(paths: list[Path]) -> Rows:
        crops = {}
        for path in paths:
            with suppress(ReidkitError):
                crops[path] = to_gray(limit_height(photos[path].read(), MAX_CROP_HEIGHT))
        return dict(zip(crops, embed_crops(embedder, list(crops.values())), strict=True))

    rows = _load_rows(cache_path, dict(zip(photos, gallery.digests, strict=True)), embed_batch)
    return np.stack([rows.get(path, vector) for path, vector in zip(photos, gallery.vectors, strict=True)])


def _load_rows(cache_path: Path, digests: dict[Path, str], compute_rows: Callable[[list[Path]], Rows]) -> Rows:
    """Each photo's row, from the cache or else from `compute_rows`, which may omit photos."""
    cached = cache.load_entries(cache_path)
    entries = {digest: cached[digest] for digest in digests.values() if digest in cached}
    missing = [path for path, digest in digests.items() if digest not in entries]
    batches = [missing[start : start + BATCH_SIZE] for start in range(0, len(missing), BATCH_SIZE)]
    with Progress("gallery", len(missing), "photos", show=len(batches) > 40) as progress, ThreadPoolExecutor(2) as pool:
        for rows in pool.map(compute_rows, batches):
            entries.update({digests[path]: row for path, row in rows.items()})
            progress.advance(BATCH_SIZE)
    if entries.keys() != cached.keys():
        cache.save_entries(cache_path, entries)
    return {path: entries[digest] for path, digest in digests.items() if digest in entries}


def _describe_error(path: Path, error: Exception) -> str:
    if isinstance(error, MultiplePeopleError):
        return f"it shows several people ({len(error.boxes)}); crop it, or choose one with 'reidkit gallery add'"
    return getattr(error, "strerror", None) or str(error).removeprefix(f"{path}: ")


def erase_cached_vectors(directory: Path, photos: Iterable[Path]) -> None:
    """Erase the cached vectors of `photos`, which must still exist, and of photos that are no longer in `directory`."""
    erased = set(_compute_digests(photos, {}).values())
    cache.erase_entries(directory, set(_compute_digests(list_gallery(directory).photos, {}).values()) - erased, erased)


def _compute_digests(paths: Iterable[Path], errors: dict[Path, Exception]) -> dict[Path, str]:
    digests = {}
    for path in paths:
        try:
            digests[path] = compute_sha256(path)
        except OSError as error:
            errors[path] = error
    return digests


def _embed_photos(paths: list[Path], embedder: Runner, detector: Runner, errors: dict[Path, Exception]) -> Rows:
    """Cache rows for the usable photos. The others are added to `errors`."""
    metadata, crops = {}, []
    for path in paths:
        try:
            image = read_photo(path)
            box = find_person(image, detector)
        except ReidkitError as error:
            errors[path] = error
            continue
        region = box or (0, 0, image.shape[1], image.shape[0])
        crop = crop_box(image, region)
        has_border = find_content_box(image) is not None
        crops.append(limit_height(crop, MAX_CROP_HEIGHT).copy())
        metadata[path] = np.array([*region, box is not None, *measure_clarity(crop), has_border], np.float32)
    if not crops:
        return {}
    return dict(zip(metadata, np.hstack([list(metadata.values()), embed_crops(embedder, crops)]), strict=True))


def _parse_photo(path: Path, person: str, row: np.ndarray) -> Photo:
    left, top, right, bottom, has_box, contrast, sharpness, has_border = row[:METADATA_COLUMNS].tolist()
    box = (left, top, right, bottom) if has_box else None
    return Photo(path, person, box, round(right - left), round(bottom - top), contrast, sharpness, bool(has_border))
