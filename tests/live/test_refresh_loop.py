"""The loop that refreshes an open run."""

import threading

import pytest
from live_rig import wait_until
from synthetic_run import add_source, create_track

from reidkit.live import maintenance
from reidkit.live.maintenance import RefreshLoop
from reidkit.store.directory import claim_run


@pytest.fixture(autouse=True)
def short_intervals(monkeypatch):
    for name, value in {"LIVE_INTERVAL_S": 0.01, "APP_INTERVAL_S": 0.01, "MAX_DUTY_CYCLE": 1}.items():
        monkeypatch.setattr(maintenance, name, value)


def test_the_loop_survives_an_error_and_its_thread_is_joined(tmp_path, caplog):
    errors = [RuntimeError("unexpected")] * 2

    def get_gallery():
        if errors:
            raise errors.pop()

    with claim_run(tmp_path, "live") as store, RefreshLoop(tmp_path, lambda: None, get_gallery, owns_run=True):
        wait_until((tmp_path / "report.html").exists)
        add_source(store, [create_track(1, "alice")])
        wait_until(lambda: "alice" in (tmp_path / "sightings.csv").read_text())
    assert [record.getMessage() for record in caplog.records] == ["the report is not up to date: unexpected"]
    assert "reidkit-refresh" not in {thread.name for thread in threading.enumerate()}


def test_a_request_waits_for_another_writer_and_is_served_before_exit(tmp_path):
    with claim_run(tmp_path, "match") as store:
        add_source(store, [create_track(1, "alice")])
    is_started = threading.Event()
    with RefreshLoop(tmp_path, is_started.set, lambda: None) as loop, claim_run(tmp_path, "match"):
        loop.request_refresh()
        assert is_started.wait(30) and not (tmp_path / "sightings.csv").exists()
    assert "alice" in (tmp_path / "sightings.csv").read_text()
