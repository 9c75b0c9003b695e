"""The whole command, against a real RTSP server."""

import base64
import csv
import json
import shutil
import signal
import sqlite3
import time
from contextlib import closing
from urllib.parse import quote

import psutil
import pytest
from live_rig import PASSWORD, find_free_port, wait_until, write_still_clip
from PIL import Image

import reidkit
from reidkit.media.video import Video
from reidkit.store.store import Store

PERSON, STILL_FRAME = "red-jacket", 20


def query_store(run, sql):
    with closing(sqlite3.connect(run / "results.sqlite")) as db:
        return db.execute(sql).fetchall()


def read_tracks(run):
    with Store(run) as store:
        return list(store.sightings.iterate_all())


def read_csv_rows(run):
    path = run / "sightings.csv"
    return list(csv.DictReader(path.read_text().splitlines())) if path.exists() else []


def list_open_events(live_run):
    last_events = {event["id"]: event for event in list(live_run.events)}
    return [event for event in last_events.values() if event["event"] == "opened"]


@pytest.fixture
def still_scene(tmp_path, gallery):
    """A still scene with a person enrolled from it, so that a sighting stays open with any model."""
    path = write_still_clip(tmp_path / "still_scene.ts", STILL_FRAME)
    frame = next(iter(Video(path)))
    (gallery / PERSON).mkdir()
    Image.fromarray(frame.to_rgb()[256:354, 615:650]).save(gallery / PERSON / "1.png")
    return path


def test_names_zones_report_and_no_password_anywhere(server, clip, receiver, start_live_run, tmp_path, monkeypatch):
    server.publish("door", clip)
    monkeypatch.setenv("CAMERA_PASSWORD", PASSWORD)
    cameras = {
        "door": server.get_url("door", "${CAMERA_PASSWORD}"),
        "masked": {"url": server.get_url("door"), "ignore": [[[0, 0], [1, 1]]]},
        "refused": server.get_url("door", "not-Zq7x"),
        "missing": server.get_url("user=viewer&password=Zq7x"),
        "down": f"rtsp://viewer:Zq7x@127.0.0.1:{find_free_port()}/",
    }
    live_run = start_live_run(cameras=cameras, webhook=f"http://{receiver.host}/Zq7x", webhook_token="Wv3k")
    run = tmp_path / "run"
    wait_until(lambda: live_run.list_events("opened", person="brown-jacket"), "a sighting")
    wait_until(lambda: read_csv_rows(run) and "brown-jacket" in (run / "report.html").read_text(), "the report")
    wait_until(lambda: live_run.get_metric("reidkit_frames_total", camera="masked") > 60)
    (status, health), (_, metrics) = live_run.get("/health"), live_run.get("/metrics")
    assert (status, json.loads(health)["status"]) == (200, "degraded")
    assert json.loads(health)["problems"].keys() == {"camera refused", "camera missing", "camera down"}
    listeners = [
        connection
        for connection in psutil.Process(live_run.process.pid).net_connections()
        if connection.status == "LISTEN"
    ]
    assert [connection.laddr for connection in listeners] == [("127.0.0.1", live_run.port)]
    assert live_run.stop() == 0

    closed = live_run.list_events("closed")
    assert {event["person"] for event in closed} == {"brown-jacket"}
    for event in live_run.list_events("opened"):
        assert 280 < event["box"][0] < 470 and 280 < event["box"][3] < 330, live_run.events
    assert {event["camera"] for event in live_run.events} == {"door"} and not list_open_events(live_run)
    assert {(row["person"], f"{row['video']}/{row['track']}") for row in read_csv_rows(run)} == {
        (event["person"], event["id"]) for event in closed
    }
    assert receiver.events == live_run.events[: len(receiver.events)] and set(receiver.requests) == {
        ("/Zq7x", "Bearer Wv3k")
    }
    assert not [track for track in read_tracks(run) if track.status == "unknown" or track.open]

    output = "".join([*live_run.log, health, metrics, json.dumps(live_run.events)]).encode()
    assert b"refuses the user name or password" in output
    output += b"".join(path.read_bytes() for path in run.rglob("*") if path.is_file())
    login = base64.b64encode(f"viewer:{PASSWORD}".encode()).decode()
    assert not [part for part in ("Zq7x", "Wv3k", "Jm5t", quote(PASSWORD), login) if part.encode() in output]


def test_recovery_from_a_late_start_a_restart_a_freeze_and_a_new_size(server, still_scene, start_live_run, tmp_path):
    def assert_recovery(restore):
        """Recovery takes at most 10 s, counted in frames sent, which a busy machine delays too."""
        connections = live_run.get_metric("reidkit_connections_total")
        restore()
        sent_count = len(camera.sent)
        wait_until(lambda: live_run.get_metric("reidkit_connections_total") > connections, "a connection")
        assert len(camera.sent) - sent_count < 100
        wait_until(lambda: list_open_events(live_run), "a sighting")
        assert live_run.get("/health")[0] == 200

    def assert_outage_is_detected():
        wait_until(
            lambda: live_run.get("/health")[0] == 503 and not list_open_events(live_run), "the loss of the camera"
        )

    server.kill()
    camera, live_run = server.publish("door", still_scene), start_live_run(cameras={"door": server.get_url("door")})
    assert_outage_is_detected()
    assert_recovery(server.start)
    server.kill()
    assert_outage_is_detected()
    assert_recovery(server.start)
    server.freeze()
    assert_outage_is_detected()
    assert_recovery(lambda: server.freeze(False))
    assert "warning: door: no frame for 5 s; trying again\n" in live_run.log

    opened_count = len(live_run.list_events("opened"))
    camera.play(write_still_clip(tmp_path / "larger.ts", STILL_FRAME, size=(960, 720)))
    wait_until(lambda: live_run.list_events("opened")[opened_count:], "a sighting at the new size")
    assert live_run.stop() == 0 and not list_open_events(live_run)
    assert query_store(tmp_path / "run", "SELECT width, height FROM sources") == [(960, 720)]
    starts = [event["start_s"] for event in live_run.list_events("closed", person=PERSON)]
    assert len(starts) >= 4 and starts == sorted(starts)


def test_the_gallery_is_reloaded_and_a_person_can_be_erased(server, still_scene, gallery, start_live_run, tmp_path):
    photos = (gallery / PERSON).rename(tmp_path / "photos")
    server.publish("door", still_scene)
    live_run = start_live_run(cameras={"door": server.get_url("door")})
    wait_until(lambda: live_run.get_metric("reidkit_frames_total") > 10)
    shutil.copytree(photos, gallery / "newcomer")
    wait_until(lambda: live_run.list_events("opened", person="newcomer"), "the new person")
    assert live_run.get_metric("reidkit_gallery_people") == 6

    assert reidkit.gallery_remove(gallery, "newcomer", tmp_path / "run").tracks == 1
    wait_until(lambda: live_run.list_events("retracted", person="newcomer"), "the retraction")
    assert live_run.stop() == 0 and not live_run.list_events("closed", person="newcomer")
    assert not [path.name for path in (tmp_path / "run").glob("*.*") if b"newcomer" in path.read_bytes()]


def test_a_full_disk_a_kill_and_a_dead_webhook_lose_nothing(server, still_scene, receiver, start_live_run, tmp_path):
    run, site = tmp_path / "run", {"cameras": {"door": server.get_url("door")}, "webhook": f"http://{receiver.host}/"}
    receiver.status = 503
    first = start_live_run(**site)
    wait_until(lambda: (run / "report.html").exists())
    if not hasattr(psutil, "RLIMIT_FSIZE"):
        pytest.skip("limiting another process's files needs Linux")
    first_process = psutil.Process(first.process.pid)
    original_limit = first_process.rlimit(psutil.RLIMIT_FSIZE)
    first_process.rlimit(psutil.RLIMIT_FSIZE, (1, original_limit[1]))
    server.publish("door", still_scene)
    wait_until(lambda: first.list_events("opened", person=PERSON), "a sighting while nothing can be written")
    assert "record" in json.loads(first.get("/health")[1])["problems"]
    assert query_store(run, "SELECT count(*) FROM tracks") == [(0,)]

    first_process.rlimit(psutil.RLIMIT_FSIZE, original_limit)
    wait_until(lambda: first.get_metric("reidkit_webhook_failures_total"), "an attempt at delivery")
    first.stop(signal.SIGKILL)
    assert query_store(run, "PRAGMA integrity_check") == [("ok",)]
    assert [track.open for track in read_tracks(run) if track.person == PERSON] == [True]

    receiver.status = 200
    second = start_live_run(**site)
    (after,) = wait_until(lambda: second.list_events("opened", person=PERSON), "a sighting after the restart")
    (before,), (closed_event,) = first.list_events("opened", person=PERSON), second.list_events("closed", person=PERSON)
    assert (closed_event["id"], closed_event["start_time"]) == (before["id"], before["start_time"])
    assert after["track"] > before["track"] and after["start_s"] > closed_event["end_s"]
    wait_until(lambda: receiver.events == first.events + second.events, "every event at the webhook")
    assert second.stop() == 0

    time.sleep(1)
    third = start_live_run(**site | {"cameras": {"yard": server.get_url("nothing")}, "keep_days": 1 / 86400})
    wait_until(lambda: third.get("/health")[0])
    assert third.stop() == 0 and not read_csv_rows(run) and "image/jpeg" not in (run / "report.html").read_text()
    assert query_store(run, "SELECT (SELECT count(*) FROM tracks) + (SELECT count(*) FROM crops)") == [(0,)]
