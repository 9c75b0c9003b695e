"""What a run found, as the Python functions return it."""

from collections import defaultdict
from dataclasses import dataclass, field
from pathlib import Path

from reidkit.matching.quality_warnings import describe_quality_warnings
from reidkit.reports.journeys import Journey
from reidkit.store.directory import REPORT_FILE
from reidkit.store.rows import Sighting, Source


@dataclass(frozen=True)
class Run:
    """`failures` maps each video or gallery photo that could not be used to its error message."""

    folder: Path
    people: list[str]
    sightings: list[Sighting]
    unsure: list[Sighting]
    """Best first."""
    sources: dict[str, Source]
    failures: dict[str, str]
    identities: list[Journey] = field(default_factory=list)
    """Everyone who came through, if the run keeps everyone."""
    model_terms: list[dict[str, str]] = field(default_factory=list)
    """The `kind`, `name` and `terms` of each model that has been used for the run, latest first."""

    @property
    def report(self) -> Path:
        return self.folder / REPORT_FILE

    @property
    def keyframe_s(self) -> float:
        """The longest time between the keyframes of skimmed footage, or 0."""
        return max((source.read_options.get("keyframe_s", 0) for source in self.sources.values()), default=0)

    @property
    def obstacles(self) -> dict[str, list[str]]:
        """For each camera whose people are hard to name, the reasons."""
        return group_quality_warnings(self.sources)


def group_quality_warnings(sources: dict[str, Source]) -> dict[str, list[str]]:
    cameras = defaultdict(list)
    for source in sources.values():
        cameras[source.camera].append(source)
    warnings = {
        camera: describe_quality_warnings(
            sum(source.track_count for source in camera_sources), (source.quality_counts for source in camera_sources)
        )
        for camera, camera_sources in cameras.items()
    }
    return {camera: messages for camera, messages in sorted(warnings.items()) if messages}
