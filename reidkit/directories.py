"""Traversal of a user's directories, for videos, galleries and data sets alike."""

import os
from collections.abc import Callable, Iterator
from pathlib import Path

IGNORED_PREFIXES = (".", "__MACOSX", "@eaDir", "$RECYCLE.BIN", "System Volume Information", "lost+found")
"""Name prefixes of the metadata files and directories that desktops and network drives create."""


def _raise_error(error: OSError) -> None:
    raise error


def walk_files(
    root: Path,
    skip: Callable[[Path], bool] = lambda directory: False,
    on_error: Callable[[OSError], None] = _raise_error,
) -> Iterator[Path]:
    """Every file below `root` in a fixed order, without IGNORED_PREFIXES and the subdirectories that `skip` selects.

    Links to directories are followed, unless they lead to an ancestor or to one that is traversed under another name.
    """
    real_root, link_targets = root.resolve(), set[Path]()

    def is_duplicate(directory: Path) -> bool:
        if not directory.is_symlink():
            return False
        target = directory.resolve()
        if (
            real_root.is_relative_to(target)
            or directory.parent.resolve().is_relative_to(target)
            or target in link_targets
        ):
            return True
        link_targets.add(target)
        is_inside_root = target.is_relative_to(real_root)
        return is_inside_root and not any(
            part.startswith(IGNORED_PREFIXES) for part in target.relative_to(real_root).parts
        )

    for parent, directory_names, file_names in os.walk(root, onerror=on_error, followlinks=True):
        parent_path = Path(parent)
        directory_names[:] = [
            name
            for name in sorted(directory_names)
            if not (name.startswith(IGNORED_PREFIXES) or is_duplicate(parent_path / name) or skip(parent_path / name))
        ]
        yield from (parent_path / name for name in sorted(file_names) if not name.startswith(IGNORED_PREFIXES))


def list_subdirectories(directory: Path) -> list[Path]:
    return sorted(path for path in directory.iterdir() if not path.name.startswith(IGNORED_PREFIXES) and path.is_dir())


def format_path(path: str | Path) -> str:
    """A file name may hold bytes that are not UTF-8; they are shown as escapes."""
    return os.fsencode(path).decode(errors="backslashreplace")
