"""A decision changes exactly what it names, holds afterwards, or is refused with the reason."""

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from synthetic_run import add_source, create_track

import reidkit
from reidkit.errors import UsageError
from reidkit.matching import parameters
from reidkit.matching.linking import IdentityAssignment
from reidkit.runs import linking
from reidkit.runs.decisions import (
    OverlapError,
    StaleRevisionError,
    clear_track,
    merge_identities,
    review_track,
    split_track,
    undo_decision,
)
from reidkit.runs.refresh import refresh_run, refresh_store

GROUPS = [{1, 2, 3}, {4, 5}, {6, 7}, {8}]


class ScriptedLinker:
    """Returns `groups`, whatever the constraints are."""

    def __init__(self):
        self.groups, self.call_count, self.on_call = GROUPS, 0, lambda: None

    def __call__(self, tables, calibration, reviews):
        self.call_count += 1
        self.on_call()
        labels = {key: label for label, group in enumerate(self.groups) for key in group}
        keys = np.concatenate([table.keys for table in tables]).tolist()
        return IdentityAssignment(np.array([labels.get(key, -1) for key in keys]), np.full(len(keys), 0.75))


@pytest.fixture
def linker(monkeypatch):
    monkeypatch.setattr(linking, "assign_identities", scripted_linker := ScriptedLinker())
    return scripted_linker


@pytest.fixture
def store(create_store, linker):
    """The identities 1 to 4 are `GROUPS`. Tracks 1 to 3 are named alice, and track 8 is on screen with track 7."""
    store = create_store()
    tracks = [create_track(number, "alice" if number <= 3 else None) for number in range(1, 8)]
    add_source(store, [*tracks, create_track(8, start_s=71)], keep_unknown=True)
    refresh_store(store)
    return store


def get_groups(store):
    identities = store.identities.get_all()
    return sorted(
        ({key for key in identities if identities[key] == value} for value in set(identities.values())), key=min
    )


def relink(store, linker, groups):
    """Add a track that stays unassigned, so that the linker runs again."""
    linker.groups = groups
    add_source(store, [create_track(1)], f"video-{store.sources.count()}", keep_unknown=True)
    refresh_store(store)


def test_an_edit_does_not_run_the_linker_and_moves_no_other_track(store, linker):
    linker.groups = [{1, 6}, {2, 7}]
    merge_identities(store, 1, 2)
    split_track(store, 7)
    review_track(store, 6, "bob", confirmed=True)
    reidkit.erase(store.directory, track="door#8")
    refresh_store(store)
    assert get_groups(store) == [{1, 2, 3, 4, 5}, {6}, {7}] and linker.call_count == 1


def test_a_new_linker_version_links_again(store, linker, monkeypatch):
    monkeypatch.setattr(parameters, "VERSION", "next")
    refresh_store(store)
    assert linker.call_count == 2 and get_groups(store) == GROUPS


def test_a_detached_track_loses_the_name_and_joins_nobody(store, linker):
    decision = split_track(store, 2)
    assert (store.sightings.get(2).person, store.sightings.get(1).person) == (None, "alice")
    relink(store, linker, [{1, 3}, {2, 4, 5}, {6, 7}, {8}])
    assert store.identities.get_members(decision.identity) == [2]
    merge_identities(store, 2, decision.identity)
    relink(store, linker, GROUPS)
    assert get_groups(store) == [{1, 3}, {2, 4, 5}, {6, 7}, {8}]


def test_a_decision_that_is_made_while_the_linker_runs_holds(store, linker):
    linker.on_call = lambda: (merge_identities(store, 2, 3), split_track(store, 1))
    relink(store, linker, GROUPS)
    assert get_groups(store) == [{1}, {2, 3}, {4, 5, 6, 7}, {8}]


@pytest.mark.parametrize("remove", [split_track, clear_track, "erase"])
def test_a_merge_holds_for_the_other_tracks_when_one_leaves(store, linker, remove):
    merge_identities(store, 2, 3)
    reidkit.erase(store.directory, track="door#4") if remove == "erase" else remove(store, 4)
    relink(store, linker, [{number} for number in range(1, 9)])
    assert {5, 6, 7} in get_groups(store)


@pytest.mark.parametrize(("name", "confirmed"), [("bob", False), ("carol", True)])
def test_a_merge_and_a_review_that_contradict_are_refused_in_either_order(store, name, confirmed):
    review_track(store, 4, "bob", confirmed=True)
    review = review_track(store, 6, name, confirmed)
    with pytest.raises(UsageError, match="confirmed as bob"):
        merge_identities(store, 2, 3)
    undo_decision(store, review.id)
    merge_identities(store, 2, 3)
    with pytest.raises(UsageError, match="take the track out"):
        review_track(store, 6, name, confirmed)
    assert {4, 5, 6, 7} in get_groups(store) and not store.reviews.list_for_track(6)


def test_people_who_are_on_screen_together_merge_only_on_request(store):
    with pytest.raises(OverlapError, match="door#7 and door#8"):
        merge_identities(store, 3, 4)
    assert get_groups(store) == GROUPS and not store.decisions.list_recent()
    merge_identities(store, 3, 4, allow_overlap=True)
    assert {6, 7, 8} in get_groups(store)


def test_reviews_move_only_the_reviewed_tracks(store):
    review_track(store, 1, "alice", confirmed=True)
    review_track(store, 4, "ALICE", confirmed=True)
    review_track(store, 2, "Alice", confirmed=False)
    assert get_groups(store) == [{1, 3, 4}, {2}, {5}, {6, 7}, {8}] and store.names.list_people() == ["alice"]
    clear_track(store, 4)
    clear_track(store, 2, "alice")
    assert get_groups(store) == GROUPS


def test_a_stale_revision_is_refused_only_if_its_subject_has_changed(store, linker):
    revision = store.decisions.get_revision()
    review_track(store, 4, "bob", True, revision)
    split_track(store, 1, revision)
    split_track(store, 2, revision)
    with pytest.raises(StaleRevisionError):
        review_track(store, 4, "carol", True, revision)
    with pytest.raises(StaleRevisionError):
        merge_identities(store, 2, 3, revision)
    revision = store.decisions.get_revision()
    relink(store, linker, [{3}, {4, 5, 6}, {7}, {8}])
    with pytest.raises(StaleRevisionError):
        merge_identities(store, 2, 3, revision)


@pytest.mark.parametrize("edit", ["rename", "erase"])
def test_an_open_page_does_not_restore_a_name(store, tmp_path, edit):
    revision = store.decisions.get_revision()
    if edit == "rename":
        reidkit.gallery_rename(tmp_path, "alice", "alicia", store.directory)
    else:
        reidkit.gallery_remove(None, "alice", store.directory)
    with pytest.raises(StaleRevisionError):
        review_track(store, 4, "alice", True, revision)
    assert not store.names.find_id("alice")


def test_undo_refuses_with_the_reason(store):
    merge, split = merge_identities(store, 2, 3), split_track(store, 4)
    with pytest.raises(UsageError, match=f"decision {split.id} .* undo it first"):
        undo_decision(store, merge.id)
    undo_decision(store, split.id)
    with pytest.raises(UsageError, match="undone already"):
        undo_decision(store, split.id)
    reidkit.erase(store.directory, identity=4)
    with pytest.raises(UsageError, match="erasure, which is final"):
        undo_decision(store, store.decisions.get_revision())
    with pytest.raises(UsageError, match="has no decision"):
        undo_decision(store, 2**70)


def test_the_undo_command_lists_and_reverts(store, cli):
    cli("review", "run", "door#4", "--is", "bob")
    cli("review", "run", "door#4", "--is", "carol")
    assert "carol" in cli("undo", "run", "--list").stdout
    assert cli("undo", "run").exit_code == 0 and "bob" in (store.directory / "reviews.csv").read_text()
    assert cli("undo", "run").exit_code == 0 and "no decision to undo" in cli("undo", "run").stderr


def test_confidences_are_written_and_unassigned_tracks_have_no_identity(store, linker):
    relink(store, linker, GROUPS)
    run = refresh_run(store)
    rows = (run.folder / "identities.csv").read_text().splitlines()
    assert [row.rpartition(",")[2] for row in rows] == ["confidence", *["0.750"] * 4]
    assert store.sightings.get(9).identity is None


@settings(derandomize=True, database=None, deadline=None, max_examples=60, suppress_health_check=list(HealthCheck))
@given(st.lists(st.tuples(st.integers(0, 4), st.integers(1, 8), st.integers(1, 8)), max_size=12))
def test_undoing_every_decision_in_reverse_restores_each_earlier_state(store, edits):
    def get_state():
        return store.identities.get_all(), store.reviews.get_constraints()

    history = []
    for kind, track_id, other_id in edits:
        state, name = get_state(), ("alice", "bob")[other_id % 2]
        try:
            with store.transaction():
                if kind <= 1:
                    decision = review_track(store, track_id, name, confirmed=bool(kind))
                elif kind == 2:
                    decision = merge_identities(store, state[0][track_id], state[0][other_id], allow_overlap=True)
                else:
                    decision = (split_track, clear_track)[kind - 3](store, track_id)
            history.append((decision, state))
        except UsageError:
            assert get_state() == state
        identities, constraints = get_state()
        assert all(identities[first] == identities[second] for first, second in constraints.same)
        assert all(identities[first] != identities[second] for first, second in constraints.different)
    for decision, state in reversed(history):
        undo_decision(store, decision.id)
        assert get_state() == state
