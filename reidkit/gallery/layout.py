"""The people of a gallery directory, derived from its layout. No photo is decoded here."""

import logging
import unicodedata
from collections import defaultdict
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from reidkit.directories import format_path, list_subdirectories, walk_files
from reidkit.media.photo import is_photo

GROUP_MARKER = ".reidkit-group"
"""An empty file that makes its directory a group, even with fewer than two members."""

log = logging.getLogger(__name__)


class GalleryLayout(NamedTuple):
    photos: dict[Path, str]
    """Photo path -> person name."""
    person_directories: dict[str, list[Path]]
    """Person name -> directories. There are several if their names differ only in letter case or Unicode form."""
    error_messages: dict[Path, str]
    """Unusable path -> error message."""
    read_errors: list[OSError]


def normalize_name(name: str | Path) -> str:
    """The NFC form. macOS stores decomposed accents, and some file systems store bytes that are not UTF-8."""
    return unicodedata.normalize("NFC", format_path(name))


def to_name_key(name: str | Path) -> str:
    """Names with equal keys are one person: they differ at most in letter case and Unicode form."""
    return normalize_name(unicodedata.normalize("NFD", format_path(name)).casefold())


def list_gallery(gallery: Path, name_filter: str | None = None) -> GalleryLayout:
    """A person is a directory of photos. A directory with several such directories is a group, as in `staff/alice`.

    Of several spellings of one name, the first in code point order is used. With `name_filter`, top-level directories
    that cannot contain that person are skipped.
    """
    layout = GalleryLayout({}, defaultdict(list), {}, [])

    def visit_directory(name: str, depth: int, paths: list[Path]) -> None:
        """`paths` are the photos below the directories of one name, whose paths have `depth` parts."""
        directories = sorted({Path(*path.parts[:depth]) for path in paths})
        direct_photos, children = list[Path](), defaultdict[str, list[Path]](list)
        for path in paths:
            (direct_photos if len(path.parts) == depth + 1 else children[to_name_key(path.parts[depth])]).append(path)
        if name and len(children) < 2 and not (children and any(map(_has_group_marker, directories))):
            layout.person_directories[name] = directories
            layout.photos.update(dict.fromkeys(paths, name))
            return
        detail = f" ({name} is a group of people's directories)" if name else ""
        layout.error_messages.update(
            dict.fromkeys(direct_photos, f"it is in no person's directory{detail}; move it to NAME/")
        )
        for child_paths in children.values():
            spelling = min(normalize_name(part) for part in {path.parts[depth] for path in child_paths})
            visit_directory(f"{name}/{spelling}" if name else spelling, depth + 1, child_paths)

    def should_skip(directory: Path) -> bool:
        if name_filter is None or directory.parent != gallery:
            return False
        return to_name_key(directory.name) != to_name_key(name_filter.partition("/")[0])

    photo_paths = filter(is_photo, walk_files(gallery, should_skip, layout.read_errors.append))
    visit_directory("", len(gallery.parts), list(photo_paths))
    return layout


def _has_group_marker(directory: Path) -> bool:
    return (directory / GROUP_MARKER).exists()


def mark_groups(gallery: Path, name: str) -> None:
    """Mark the groups that contain `name`, so that removing or moving that person does not rename the last member."""
    for person_directory in find_person_directories(gallery, name):
        for group in person_directory.relative_to(gallery).parents[:-1]:
            (gallery / group / GROUP_MARKER).touch()


def resolve_name(gallery: Path, name: str) -> str:
    """The gallery's spelling of `name`, or the normalized `name` if that person is not enrolled."""
    names = list_gallery(gallery, name).person_directories if gallery.is_dir() else {}
    return {to_name_key(enrolled): enrolled for enrolled in names}.get(to_name_key(name), normalize_name(name))


def find_person_directories(gallery: Path, name: str) -> list[Path]:
    """The directories of the person `name` in any letter case, including empty ones. A group has none."""
    if not gallery.is_dir():
        return []
    key = to_name_key(name)
    if any(to_name_key(enrolled).startswith(f"{key}/") for enrolled in list_gallery(gallery, name).person_directories):
        return []
    directories = [gallery]
    for part in key.split("/"):
        children = (child for parent in directories for child in list_subdirectories(parent))
        directories = [child for child in children if to_name_key(child.name) == part]
    return directories


def compute_gallery_version(gallery: Path) -> int:
    """A value that changes when a photo is added, removed, renamed or rewritten."""
    states = []
    for path, person in list_gallery(gallery).photos.items():
        with suppress(OSError):
            status = path.stat()
            states.append((path, person, status.st_size, status.st_mtime_ns, status.st_ctime_ns))
    return hash(tuple(states))
