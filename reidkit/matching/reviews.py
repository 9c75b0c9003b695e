"""Users' decisions about tracks, which are hard constraints for matching and linking."""

from collections.abc import Iterable
from dataclasses import dataclass, field


@dataclass
class ReviewConstraints:
    """Tracks are given by their keys."""

    confirmed: dict[int, str] = field(default_factory=dict)
    rejected: set[tuple[int, str]] = field(default_factory=set)
    same: list[tuple[int, int]] = field(default_factory=list)
    """Pairs that were merged into one identity."""
    different: list[tuple[int, int]] = field(default_factory=list)
    """Pairs that were split into different identities."""

    @classmethod
    def from_verdicts(cls, verdicts: Iterable[tuple[int, str, str]]) -> "ReviewConstraints":
        """From each review's track, person and verdict, oldest first."""
        reviews = cls()
        for key, person, verdict in verdicts:
            if verdict == "confirmed":
                reviews.confirmed[key] = person
                reviews.rejected.discard((key, person))
            else:
                reviews.rejected.add((key, person))
                if reviews.confirmed.get(key) == person:
                    del reviews.confirmed[key]
        return reviews

    def allows(self, key: int, person: str) -> bool:
        return self.confirmed.get(key, person) == person and (key, person) not in self.rejected
