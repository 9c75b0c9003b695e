"""An evidence pack: one person's sightings, in a zip file that opens offline."""

from pathlib import Path

from reidkit.errors import UsageError
from reidkit.live.maintenance import open_run
from reidkit.reports.pack import Pack, write_pack
from reidkit.runs.decisions import get_identity_members
from reidkit.runtime.models import Model, find_stored_model, open_model
from reidkit.store.rows import Sighting
from reidkit.store.store import Store


def pack(
    run: str | Path,
    out: str | Path,
    *,
    person: str | None = None,
    identity: int | None = None,
    blur_others: bool = False,
    detector: Model = None,
) -> Pack:
    """Write a clip and a still of each sighting of a `person` or an `identity`, with a page, a CSV and checksums."""
    if Path(out).suffix.lower() != ".zip" or Path(out).is_dir():
        raise UsageError(f"{out}: --out must be a file whose name ends in .zip")
    with open_run(Path(run)) as store:
        title, sightings = select_pack_sightings(store, person, identity)
        runner = None
        if blur_others:
            runner = open_model(detector or find_stored_model(store.get_settings().detector, "detector"), "detector")
        return write_pack(store, title, sightings, Path(out), runner)


def select_pack_sightings(store: Store, person: str | None, identity: int | None) -> tuple[str, list[Sighting]]:
    """Return the pack's title and its tracks, without those that a review has rejected."""
    if (person is None) == (identity is None):
        raise UsageError("give either --person NAME or --identity ID")
    if identity is not None:
        get_identity_members(store, identity)
        sightings, constraints = store.sightings.list_for_identity(identity), store.reviews.get_constraints()
        # A rejection counts if it is of this identity's name, or if the identity has no name and other tracks.
        names = {sighting.person for sighting in sightings if sighting.status == "named"}
        rejected_ids = {key for key, name in constraints.rejected if name in names or (not names and sightings[1:])}
        rejected_ids -= constraints.confirmed.keys()
        title = f"Identity {identity}"
        sightings = [sighting for sighting in sightings if sighting.id not in rejected_ids]
    else:
        if not (title := store.names.find_spelling(person or "") or ""):
            known_names = ", ".join(store.names.list_people()[:8]) or "no names"
            raise UsageError(f"nobody called {person!r} is in {store.directory}, which has {known_names}")
        sightings = store.sightings.list_for_person(title)
    if not sightings:
        raise UsageError(f"{title} has no sighting in {store.directory}")
    return title, sightings
