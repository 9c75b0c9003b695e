"""Completing the journalled operations, which span the store, the gallery and the outputs. Each step is idempotent."""

import logging
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from reidkit.errors import ReidkitError
from reidkit.reports import harvest_directory
from reidkit.reports.outputs import remove_outputs, write_outputs
from reidkit.reports.registered import delete_output, describe_outputs
from reidkit.runs.erasure import (
    begin_erasure,
    delete_cached_files,
    delete_erased_data,
    plan_copy_erasure,
    remove_gallery_photos,
)
from reidkit.runs.people import begin_rename, complete_rename
from reidkit.store.database import StoreError
from reidkit.store.directory import HARVEST_INDEX, is_run, lock_run
from reidkit.store.journal import Operation
from reidkit.store.store import Store

log = logging.getLogger(__name__)

SECONDS_PER_DAY = 86_400


def complete_operations(store: Store) -> bool:
    """Complete all pending operations in order. Return whether there were any."""
    if not store.journal.list_pending():
        return False
    with store.output_lock:
        while operations := store.journal.list_pending():
            _HANDLERS[operations[0].kind](store, operations[0])
    return True


def expire_tracks(store: Store) -> bool:
    """Delete what a live run has kept for longer than `keep_days`. Return whether any track expired."""
    if not (keep_days := store.get_settings().keep_days):
        return False
    cutoff_epoch = time.time() - keep_days * SECONDS_PER_DAY
    with store.transaction():
        store.outbox.drop_before(cutoff_epoch)
        store.tombstones.drop_before(cutoff_epoch)
        store.track_edits.drop_before(cutoff_epoch)
        if expired_count := store.tracks.drop_before(cutoff_epoch):
            rankings = store.outputs.list_by_kind("ranking")
            store.outputs.remove(ranking.id for ranking in rankings)
            store.journal.add("expire", outputs=describe_outputs(rankings))
    complete_operations(store)
    return bool(expired_count)


def _complete_erasure(store: Store, operation: Operation) -> None:
    try:
        delete_erased_data(store, operation)
        _erase_copies(store, operation.payload)
    except (ReidkitError, OSError):
        _write_or_remove_outputs(store)  # the operation stays pending, but the report must not wait for it
        raise
    with store.transaction():
        store.journal.remove(operation)
        store.journal.add("write_outputs", vacuum=True)


def _erase_copies(store: Store, payload: dict[str, Any]) -> None:
    for harvest in store.outputs.list_by_kind("harvest"):
        if (harvest.path / HARVEST_INDEX).is_file():
            track_ids = payload["track_ids"] + payload["alias_ids"]
            harvest_directory.remove_run_tracks(harvest.path, store.get_settings().run_id, track_ids)
        else:
            log.warning("the harvest %s has been moved or deleted, so nothing was erased from it", harvest.path)
    for output in store.outputs.list_by_kind("search"):
        with _open_search_run(output.path) as search_store:
            if search_store:
                with search_store.transaction():
                    begin_erasure(search_store, plan_copy_erasure(store, search_store, payload["names"]))
                    remove_gallery_photos(search_store, payload["galleries"])


def _complete_rename(store: Store, operation: Operation) -> None:
    name, new_name = operation.payload["stored_name"] or operation.payload["name"], operation.payload["new_name"]
    for output in store.outputs.list_by_kind("search"):
        with _open_search_run(output.path) as search_store:
            if search_store and search_store.names.find_id(new_name) in (None, search_store.names.find_id(name)):
                begin_rename(search_store, name, new_name, None)
    complete_rename(store, operation)


def _complete_expiry(store: Store, operation: Operation) -> None:
    for output in operation.payload["outputs"]:
        delete_output(output)
    delete_cached_files(store.directory)
    with store.transaction():
        store.journal.remove(operation)
        store.journal.add("write_outputs", vacuum=False)


def _rewrite_outputs(store: Store, operation: Operation) -> None:
    """This step's journal row holds no name, so that none is left to delete after the purge."""
    _write_or_remove_outputs(store)
    if operation.payload["vacuum"]:
        store.purge_deleted()
    else:
        with suppress(StoreError):  # the refresh loop tries again
            store.purge_deleted(vacuum=False, timeout_s=0)
    with store.transaction():
        store.journal.remove(operation)


def _write_or_remove_outputs(store: Store) -> None:
    try:
        write_outputs(store)
    except (StoreError, OSError):
        remove_outputs(store.directory)  # they show what has been deleted
        raise


@contextmanager
def _open_search_run(directory: Path) -> Iterator[Store | None]:
    """Its operations are completed on entry and on exit."""
    if not is_run(directory):
        log.warning("the search run %s has been moved or deleted, so it was not changed", directory)
        yield None
        return
    with Store(directory) as store:
        if store.get_settings().kind != "search":
            yield None
            return
        with lock_run(directory):
            complete_operations(store)
            yield store
            complete_operations(store)


_HANDLERS = {
    "erase": _complete_erasure,
    "rename": _complete_rename,
    "expire": _complete_expiry,
    "write_outputs": _rewrite_outputs,
}
