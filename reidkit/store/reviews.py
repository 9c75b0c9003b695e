"""The decisions that are in effect, as reviews and as constraints for the matcher and the linker."""

from itertools import product

from reidkit.matching.reviews import ReviewConstraints
from reidkit.store.database import Tables
from reidkit.store.decisions import DecisionLog
from reidkit.store.names import Names
from reidkit.store.rows import Review


class ReviewTables(Tables):
    def list_all(self) -> list[Review]:
        """Oldest first."""
        return [Review(*row) for row in self._db.execute("SELECT * FROM reviews ORDER BY time, track")]

    def list_for_track(self, track_id: int) -> list[Review]:
        query = "SELECT * FROM reviews WHERE track = ? ORDER BY time"
        return [Review(*row) for row in self._db.execute(query, (track_id,))]

    def put(self, review: Review) -> None:
        """Copy a review from another run, once. It does not override a later decision in this run."""
        log, person_id = DecisionLog(self._db), Names(self._db).get_or_create_id(review.person, is_enrolled=False)
        query = """SELECT 1 FROM decision_tracks t JOIN decisions ON id = decision
            WHERE (track, t.person, role, time) = (?, ?, ?, ?)"""
        if not self._fetch_value(query, review.track_id, person_id, review.verdict, review.time):
            decision_id = log.add(
                "confirm" if review.verdict == "confirmed" else "reject", person_id, epoch=review.time
            )
            log.add_tracks(decision_id, review.verdict, [review.track_id], person_id)
            log.resolve_review_conflicts(review.track_id)

    def get_constraints(self) -> ReviewConstraints:
        """The keys are track ids."""
        log = DecisionLog(self._db)
        constraints = ReviewConstraints.from_verdicts(
            (review.track_id, review.person, review.verdict) for review in self.list_all()
        )
        for first_id, *other_ids in log.get_groups("merged").values():
            constraints.same += [(first_id, other_id) for other_id in other_ids]
        remaining_ids = log.get_groups("remaining")
        for decision_id, detached_ids in log.get_groups("detached").items():
            pairs = product(detached_ids, remaining_ids.get(decision_id, []))
            constraints.different += [pair for pair in pairs if pair[0] != pair[1]]
        return constraints
