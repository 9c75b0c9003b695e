"""The changes to a gallery directory that erasures and renames make. Each can be repeated after a kill."""

import hashlib
import logging
import os
from collections.abc import Collection, Iterable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import TypedDict

from reidkit.directories import walk_files
from reidkit.errors import UsageError
from reidkit.files import compute_sha256
from reidkit.gallery.layout import GROUP_MARKER, find_person_directories, list_gallery, mark_groups, to_name_key
from reidkit.gallery.loading import erase_cached_vectors
from reidkit.media.photo import is_photo

log = logging.getLogger(__name__)


class GalleryDeletion(TypedDict):
    """JSON data, for the journal."""

    gallery: str
    names: list[str]
    """The people who lose photos."""
    files: dict[str, list[int]]
    """By path, the size and the modification time, so that a photo which is enrolled after a kill is not deleted."""
    directories: list[str]
    """Deleted if they are empty."""
    photos: list[str]
    """Including those behind a symbolic link, which stay, but lose their cached vectors."""


def plan_person_deletion(gallery: Path, name: str) -> GalleryDeletion:
    """Everything in the directories of the person `name`. A symbolic link is deleted, and its target is not."""
    gallery = gallery.absolute()
    person_directories = find_person_directories(gallery, name)
    paths = [path for top in person_directories for path in [top, *([] if top.is_symlink() else top.rglob("*"))]]
    directories = [path for path in paths if path.is_dir() and not path.is_symlink()]
    photos = [path for top in person_directories for path in walk_files(top) if is_photo(path) and path.is_file()]
    return _describe_deletion(gallery, [name], set(paths).difference(directories), directories, photos)


def plan_photo_deletion(gallery: Path, sizes: Mapping[str, int]) -> GalleryDeletion:
    """The photos whose SHA-256 is a key of `sizes`, wherever they are in `gallery`."""
    gallery, owners, known_sizes = gallery.absolute(), {}, set(sizes.values())
    for path, name in list_gallery(gallery).photos.items():
        with suppress(FileNotFoundError):
            if path.stat().st_size in known_sizes and compute_sha256(path) in sizes:
                owners[path] = name
    return _describe_deletion(gallery, sorted(set(owners.values())), owners, [path.parent for path in owners], owners)


def compute_digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def check_deletable(paths: Iterable[Path]) -> None:
    """Refuse an operation before it is journalled, if it could not be completed."""
    for path in paths:
        if os.path.lexists(path) and not os.access(path.parent, os.W_OK):
            raise UsageError(f"{path.parent}: is read-only, so nothing was changed; it holds {path.name}")


def delete_gallery_files(deletion: GalleryDeletion) -> None:
    if not (gallery := Path(deletion["gallery"])).is_dir():
        return
    for name in deletion["names"]:
        mark_groups(gallery, name)
    erase_cached_vectors(gallery, map(Path, deletion["photos"]))
    for path, signature in ((Path(text), signature) for text, signature in deletion["files"].items()):
        if os.path.lexists(path) and _read_signature(path) == signature:
            if path.is_symlink() and path.is_dir():
                log.warning("%s was a link; the photos in %s remain", path, path.resolve())
            path.unlink()
    for directory in sorted([*deletion["directories"], *(str(Path(text).parent) for text in deletion["files"])])[::-1]:
        _remove_empty_directories(gallery, Path(directory))


def move_person(gallery: Path, name: str, new_name: str) -> None:
    """Rename a person's directory. Further directories, which differ in letter case, are merged into it."""
    if not (directories := find_person_directories(gallery, name)):
        return
    mark_groups(gallery, name)
    destination = gallery / new_name
    if to_name_key(name) != to_name_key(new_name):
        destination = next(iter(find_person_directories(gallery, new_name)), destination)
    for directory in directories:
        if not destination.exists() or destination.samefile(directory):
            destination.parent.mkdir(parents=True, exist_ok=True)
            directory.rename(destination)
        else:
            for path in sorted(walk_files(directory)):
                is_taken = (destination / path.name).exists()
                path.replace(destination / (f"{compute_sha256(path)[:12]}-{path.name}" if is_taken else path.name))
                _remove_empty_directories(gallery, path.parent)
        _remove_empty_directories(gallery, directory.parent)
    mark_groups(gallery, new_name)


def _describe_deletion(
    gallery: Path, names: list[str], files: Collection[Path], directories: Iterable[Path], photos: Iterable[Path]
) -> GalleryDeletion:
    return GalleryDeletion(
        gallery=str(gallery),
        names=names,
        files={str(path): _read_signature(path) for path in files},
        directories=list(map(str, directories)),
        photos=sorted(map(str, photos)),
    )


def _read_signature(path: Path) -> list[int]:
    status = path.lstat()
    return [status.st_size, status.st_mtime_ns]


def _remove_empty_directories(gallery: Path, directory: Path) -> None:
    """Remove `directory` and its parents within `gallery` while they hold nothing but a group marker."""
    for path in [directory, *directory.parents]:
        if gallery not in path.parents or path.is_symlink():
            break
        if path.is_dir():
            if any(child.name != GROUP_MARKER for child in path.iterdir()):
                break
            (path / GROUP_MARKER).unlink(missing_ok=True)
            path.rmdir()
