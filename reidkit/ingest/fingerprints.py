"""The fingerprints that decide whether stored tracks and annotated videos are still valid.

They are stored in runs, so the hashed text is part of the format. It is spelled out here and depends on no class name.
"""

import hashlib
from collections.abc import Mapping

from reidkit.media.overrides import VideoOverrides
from reidkit.reports.annotate import Label
from reidkit.store.rows import Source
from reidkit.tracking.pipeline import VERSION, TrackingOptions
from reidkit.tracking.views import NO_SPLIT


def compute_extraction_fingerprint(
    model_fingerprints: tuple[str, str], options: TrackingOptions, overrides: VideoOverrides
) -> str:
    """Identifies every input of the tracks except the footage."""
    has_views = options.split != NO_SPLIT or options.fisheye
    views = f", split={options.split!a}, fisheye={bool(options.fisheye)}" if has_views else ""
    return _hash_text(
        f"({VERSION}, {model_fingerprints!a}, Options(min_height={options.min_height!a}, ignore={options.ignore!a}, "
        f"crops={options.crops!a}, live={options.live!a}, skim={options.skim!a}), Overrides(fps={overrides.fps!a}, "
        f"aspect={overrides.aspect!a}, rotate={overrides.rotate!a}, time_lapse={overrides.time_lapse!a}){views})"
    )


def compute_annotation_fingerprint(source: Source, labels: Mapping[int, Label]) -> str:
    """Identifies everything that is drawn in the annotated video of `source`. `labels` is keyed by track number."""
    entries = (f"{track}: Label(text={label.text!a}, colour={label.color})" for track, label in labels.items())
    return _hash_text(f"({source.extraction_fingerprint!a}, {source.content.sha256!a}, {{{', '.join(entries)}}})")


def _hash_text(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:32]
