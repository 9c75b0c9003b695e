from reidkit.ingest import fingerprints
from reidkit.ingest.options import FootageOptions
from reidkit.media.content import Content
from reidkit.reports.annotate import Label
from reidkit.store.rows import Source


def test_extraction_fingerprint_equals_that_of_format_2(monkeypatch):
    monkeypatch.setattr(fingerprints, "VERSION", 4)
    stored = FootageOptions(40, (((0.0, 0.0), (1.0, 0.0), (1.0, 0.5)),), True, 12.5, 1.5, 90).to_mapping()
    options = FootageOptions.from_mapping(stored)
    arguments = ("a", "b"), options.to_tracking_options(), options.to_video_overrides()
    assert fingerprints.compute_extraction_fingerprint(*arguments) == "63475fec90745567be00d45d178aecdc"


def test_annotation_fingerprint_equals_that_of_format_2():
    source = Source("a.mp4", extraction_fingerprint="a", content=Content(sha256="b"))
    labels = {1: Label("#1 é", (1, 2, 3)), 2: Label("#2", (4, 5, 6))}
    assert fingerprints.compute_annotation_fingerprint(source, labels) == "69ef3369c41a6952e7be31cf4392bff5"
