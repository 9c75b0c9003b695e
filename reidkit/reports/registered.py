"""Writing a file that holds names or crops outside its run, so that an erasure can find and delete it."""

import logging
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from reidkit.errors import ReidkitError
from reidkit.files import PARTIAL_PREFIX, compute_sha256, write_atomically
from reidkit.store.database import is_writable
from reidkit.store.directory import PACKS_DIRECTORY
from reidkit.store.registry import Output, OutputKind
from reidkit.store.rows import Sighting
from reidkit.store.store import Store

log = logging.getLogger(__name__)


@contextmanager
def write_registered(path: Path, kind: OutputKind, sightings: Mapping[Store, list[Sighting]]) -> Iterator[Path]:
    """As `write_atomically`, and register the file in each store. Read the crops inside the block.

    The temporary file is registered before it is written, and an erasure meanwhile makes this raise. A scratch file
    with the temporary file's stem is covered too.
    """
    error = ReidkitError(f"{path} was not written, since tracks in it have just been erased")
    output_ids = {}
    with write_atomically(path) as partial_path:
        for store, store_sightings in sightings.items():
            if is_writable(store.directory):
                track_ids = {sighting.id for sighting in store_sightings}
                names = {sighting.person for sighting in store_sightings if sighting.status == "named"}
                with store.transaction():
                    if len(store.sightings.get_by_ids(track_ids)) < len(track_ids):
                        raise error
                    person_ids = filter(None, (store.names.find_id(name) for name in names if name))
                    output_ids[store] = store.outputs.add(kind, path, track_ids, person_ids, partial_path=partial_path)
        yield partial_path
        digest = compute_sha256(partial_path) if partial_path.exists() else ""
        for store, output_id in output_ids.items():
            with store.transaction():
                if not store.outputs.set_digest(output_id, digest):
                    raise error
    for store, output_id in output_ids.items():
        with store.transaction():
            store.outputs.mark_complete(output_id)


def describe_outputs(outputs: Iterable[Output]) -> list[dict[str, Any]]:
    """JSON data for the journal, which `delete_output` takes."""
    return [
        {
            "kind": output.kind,
            "path": str(output.path),
            "partial_path": output.partial_path and str(output.partial_path),
            "digest": output.digest,
        }
        for output in outputs
    ]


def delete_output(output: Mapping[str, Any]) -> None:
    """A file whose content is no longer the registered one is not reidkit's to delete."""
    path, partial_path = Path(output["path"]), Path(output["partial_path"] or "")
    if partial_path.name.startswith(PARTIAL_PREFIX):
        for temporary_path in partial_path.parent.glob(f"{partial_path.stem}.*"):
            temporary_path.unlink(missing_ok=True)
    if path.is_file() and compute_sha256(path) == output["digest"]:
        path.unlink()
        log.info("Deleted %s", path)
    elif output["kind"] == "pack" and not output["partial_path"] and path.parent.name != PACKS_DIRECTORY:
        log.warning("the pack %s has been moved, changed or deleted; delete any copy of it yourself", path)
