"""The owner of a run's derived state: vectors, names, identities and outputs."""

from collections.abc import Callable

from reidkit.gallery.loading import Gallery
from reidkit.reports.outputs import write_outputs
from reidkit.reports.run import Run
from reidkit.runs.linking import update_identities
from reidkit.runs.naming import update_names
from reidkit.runs.people import store_thumbnails, sync_people
from reidkit.runs.recordings import embed_missing_vectors
from reidkit.runtime.runner import Runner
from reidkit.store.store import Store


def refresh_run(
    store: Store,
    embedder: Runner | None = None,
    gallery: Gallery | None = None,
    *,
    final: bool = True,
    should_stop: Callable[[], bool] | None = None,
) -> Run:
    """`refresh_store`, and then write the outputs."""
    refresh_store(store, embedder, gallery, final=final, should_stop=should_stop)
    return write_outputs(store)


def refresh_store(
    store: Store,
    embedder: Runner | None = None,
    gallery: Gallery | None = None,
    *,
    final: bool = True,
    should_stop: Callable[[], bool] | None = None,
) -> None:
    """Recompute what is out of date, with the settings that are stored now. Other connections may be writing.

    `embedder` supplies missing vectors, and must be the one with which `gallery` was loaded. Without `gallery`, names
    stay as they are, and so do those of a live run, which have been sent as events. `final` is false for interim
    results. `should_stop` cancels the embedding.
    """
    should_stop = should_stop or (lambda: False)
    if embedder:
        embed_missing_vectors(store, embedder, should_stop=should_stop)
        if should_stop():
            return
    if gallery:
        sync_people(store, gallery)
        if (settings := store.get_settings()).kind == "match":
            update_names(store, gallery, embedder.fingerprint if embedder else settings.model_fingerprint)
        store_thumbnails(store, gallery)
    update_identities(store, final)
