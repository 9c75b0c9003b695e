"""The schema of the events that sinks receive, as specified in docs/events.md."""

import json
import uuid
from dataclasses import asdict, dataclass, field, replace
from datetime import datetime
from typing import Literal

from reidkit.store.rows import Source

FORMAT = 1
Kind = Literal["opened", "closed", "retracted"]
KINDS: tuple[Kind, ...] = ("opened", "closed", "retracted")


def _format_time(timestamp: datetime | None) -> str | None:
    return timestamp.astimezone().isoformat(timespec="milliseconds") if timestamp else None


@dataclass(frozen=True)
class SightingEvent:
    event: Kind
    id: str
    person: str | None
    camera: str
    track: int
    time: str | None
    start_time: str | None
    end_time: str | None
    start_s: float
    end_s: float
    score: float
    chance: float
    box: list[int] | None
    event_id: str = field(default_factory=lambda: uuid.uuid4().hex)
    format: int = FORMAT
    video: str | None = None
    """The recording, if the sighting is not from a live camera."""

    @classmethod
    def from_match(
        cls,
        kind: Kind,
        source: Source,
        track: int,
        span: tuple[float, float],
        match: tuple[str | None, float, float],
        box: list[int] | None = None,
    ) -> "SightingEvent":
        """`span` is (start_s, end_s), and `match` is (person, score, false-match probability)."""
        (start, end), (person, score, false_match_probability) = span, match
        return cls(
            kind,
            f"{source.name}/{track}",
            person,
            source.camera or source.name,
            track,
            time=_format_time(datetime.now()),
            start_time=_format_time(source.to_clock_time(start)),
            end_time=_format_time(source.to_clock_time(end)),
            start_s=round(start, 3),
            end_s=round(end, 3),
            score=round(score, 3),
            chance=float(f"{false_match_probability:.2g}"),
            box=box,
            video=source.name if source.path else None,
        )

    def to_retraction(self) -> "SightingEvent":
        return replace(self, event="retracted", box=None, time=_format_time(datetime.now()), event_id=uuid.uuid4().hex)

    def to_anonymous(self) -> "SightingEvent | None":
        """Return what may be sent after an erasure: nothing for `opened`, and otherwise a retraction with no name."""
        return None if self.event == "opened" else replace(self, event="retracted", person=None, box=None)

    def as_dict(self) -> dict[str, object]:
        return {name: value for name, value in asdict(self).items() if value is not None or name != "video"}

    def to_json(self) -> str:
        return json.dumps(self.as_dict())

    @classmethod
    def from_json(cls, text: str) -> "SightingEvent":
        return cls(**json.loads(text))
