"""`match_live` in this process: expiry, and faults that a real camera cannot produce on demand."""

import threading
import time
from contextlib import closing
from dataclasses import replace
from datetime import datetime, timedelta
from types import SimpleNamespace

import pytest
from live.helpers import CLOSED_TRACK
from live_rig import WebServer, find_free_port

import reidkit
from reidkit.errors import ReidkitError
from reidkit.live import camera_loop
from reidkit.matching.matcher import Match
from reidkit.matching.sightings import FramePipeline
from reidkit.store.directory import claim_run
from reidkit.store.rows import Source
from reidkit.store.store import Store

MATCH = Match("named", "long-coat", 0.9, 1e-4)


def test_sightings_expire_after_30_days_or_the_stored_keep_days(gallery, tmp_path):
    def list_remaining_ages(out, **options):
        stop = threading.Event()
        stop.set()
        run = reidkit.match_live(f"rtsp://127.0.0.1:{find_free_port()}/", gallery, out, stop=stop, **options)
        return sorted(sighting.track for sighting in run.sightings)

    for out in (tmp_path / "a", tmp_path / "b"):
        with claim_run(out, "live") as store, store.transaction():
            store.sources.put(source := Source("door", None, "live", start=datetime.now() - timedelta(days=100)))
            for age in (29, 31, 91):
                seconds = (100 - age) * 86400
                store.tracks.put(
                    source, replace(CLOSED_TRACK, number=age, start=seconds, end=seconds, crops=()), "m", MATCH
                )
    assert list_remaining_ages(tmp_path / "a") == [29]
    assert list_remaining_ages(tmp_path / "b", keep_days=90) == list_remaining_ages(tmp_path / "b") == [29, 31]


def test_a_restart_keeps_omitted_options_unless_it_has_a_site_file(gallery, tmp_path):
    url, stop = f"rtsp://127.0.0.1:{find_free_port()}/", threading.Event()
    stop.set()

    def restart_run(*sources, **options):
        reidkit.match_live(sources, gallery, tmp_path / "run", stop=stop, **options)
        with Store(tmp_path / "run") as store:
            return store.get_settings().keep_unknown, store.get_settings().false_match_rate

    assert restart_run(url, keep_unknown=True, false_match_rate=0.001) == restart_run(url) == (True, 0.001)
    assert restart_run(url, keep_unknown=False) == (False, 0.001)
    restart_run(url, keep_unknown=True)
    (tmp_path / "site.yaml").write_text(f"cameras: {{door: '{url}'}}")
    assert restart_run(config=tmp_path / "site.yaml") == (False, 0.01)


@pytest.fixture
def stream_url(clip):
    """The URL of a camera that sends MPEG-TS over HTTP."""

    def stream_clip(request):
        request.send_response(200)
        request.end_headers()
        content = clip.read_bytes()
        for start in range(0, len(content), step := len(content) // 60):
            request.wfile.write(content[start : start + step])
            time.sleep(0.1)

    with closing(WebServer(stream_clip)) as server:
        yield f"http://{server.host}/"


def test_a_camera_error_is_retried_and_an_on_event_error_ends_the_run(
    stream_url, gallery, tmp_path, monkeypatch, caplog
):
    def on_event(event):
        raise KeyError(event["person"])

    def fail_once(*arguments):
        monkeypatch.undo()
        monkeypatch.setattr(camera_loop, "RETRY_S", 0)
        raise ValueError("bad frame")

    monkeypatch.setattr(FramePipeline, "update", fail_once)
    with pytest.raises(KeyError, match="brown-jacket"):
        reidkit.match_live(stream_url, gallery, tmp_path / "run", on_event=on_event, stop=create_timeout_event())
    assert "bad frame" in caplog.text
    with Store(tmp_path / "run") as store:
        assert store.sightings.list_named() and not any(sighting.open for sighting in store.sightings.list_named())


def test_a_broken_model_ends_the_run(stream_url, gallery, tmp_path, monkeypatch):
    def raise_error(*_):
        monkeypatch.setattr("reidkit.runtime.onnx_runner.OnnxRunner.__call__", raise_error)
        raise ReidkitError("the GPU is gone")

    monkeypatch.setattr(FramePipeline, "update", raise_error)
    with pytest.raises(ReidkitError, match="GPU is gone"):
        reidkit.match_live(stream_url, gallery, tmp_path / "run", device="cpu", stop=create_timeout_event())


def create_timeout_event():
    """Return a stop event that is set after 60 s, for a run that should end by itself."""
    deadline = time.monotonic() + 60
    return SimpleNamespace(is_set=lambda: time.monotonic() > deadline)
