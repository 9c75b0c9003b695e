"""The webhook sink and the outbox, against a real HTTP server."""

import base64
import socket
import threading
import time
from contextlib import closing, contextmanager, suppress

import pytest
from live.helpers import drain_sink, list_outbox, queue_events, run_sink, subscribe_sinks
from live_rig import WebServer, wait_until

from reidkit.live.sinks import make_sinks, parse_webhook_address, sink


@pytest.fixture(autouse=True)
def short_backoff(monkeypatch):
    monkeypatch.setattr(sink, "MIN_BACKOFF_S", 0.01)


def create_webhooks(store, *urls):
    return subscribe_sinks(store, make_sinks(list(map(parse_webhook_address, urls)), None, None, "run"))


def list_tracks(receiver):
    return [event["track"] for event in receiver.events]


@contextmanager
def serve_endless_response():
    def send_bytes():
        with suppress(OSError), listener.accept()[0] as connection:
            connection.sendall(b"HTTP/1.1 200 OK\r\nX: ")
            connected.set()
            while True:
                connection.sendall(b"x")
                time.sleep(0.02)

    connected = threading.Event()
    with socket.create_server(("127.0.0.1", 0)) as listener:
        threading.Thread(target=send_bytes, daemon=True).start()
        yield f"http://127.0.0.1:{listener.getsockname()[1]}/", connected


@pytest.mark.parametrize("status", [302, 401, 404, 429, 500])
def test_events_wait_in_order_while_the_receiver_fails(store, receiver, status, caplog):
    caplog.set_level("DEBUG", "httpx")
    (webhook,) = create_webhooks(store, f"http://me:s3cr3t#@{receiver.host}/s3cr3t")
    queue_events(store, range(3))
    receiver.status = status
    with run_sink(store, webhook):
        wait_until(lambda: webhook.failure_count > sink.MAX_REJECTIONS)
        assert (webhook.pending_count, webhook.rejected_count) == (3, 0)
        receiver.status = 200
        wait_until(lambda: not webhook.problem)
    assert list_tracks(receiver) == [0, 1, 2] and not list_outbox(store)
    assert set(receiver.requests) == {("/s3cr3t", "Basic " + base64.b64encode(b"me:s3cr3t#").decode())}
    assert f"status {status}" in caplog.text and "s3cr3t" not in caplog.text


@pytest.mark.parametrize("status", [400, 409, 413, 422])
def test_a_rejected_event_is_set_aside_and_counted(store, receiver, status):
    (webhook,) = create_webhooks(store, f"http://{receiver.host}/")
    queue_events(store, range(4))
    receiver.get_status = lambda event: status if event["track"] in (0, 2) else 200
    drain_sink(store, webhook, max_attempts=4)
    assert list_tracks(receiver) == [1, 3]
    assert (webhook.problem, webhook.pending_count, webhook.rejected_count) == ("", 0, 2)

    request_count = len(receiver.requests)
    assert drain_sink(store, *create_webhooks(store, f"http://{receiver.host}/")).rejected_count == 2
    assert len(receiver.requests) == request_count


def test_a_transient_rejection_loses_nothing(store, receiver):
    (webhook,) = create_webhooks(store, f"http://{receiver.host}/")
    queue_events(store, range(2))
    statuses = iter([400, 400, 200, 400, 200])
    receiver.get_status = lambda event: next(statuses)
    assert drain_sink(store, webhook, max_attempts=4).rejected_count == 0
    assert list_tracks(receiver) == [0, 1]


@pytest.mark.parametrize("status", [400, 404])
@pytest.mark.parametrize("wrong_index", [0, 1])
def test_a_corrected_url_gets_the_pending_and_the_rejected_events(store, receiver, wrong_index, status):
    with closing(WebServer()) as other:
        urls = [f"http://{other.host}/"]
        urls.insert(wrong_index, f"http://{receiver.host}/typo")
        webhooks, receiver.status = create_webhooks(store, *urls), status
        queue_events(store, range(3))
        for webhook in webhooks:
            drain_sink(store, webhook, max_attempts=4)

        urls[wrong_index], receiver.status = f"http://{receiver.host}/events", 200
        for webhook in create_webhooks(store, *reversed(urls)):
            drain_sink(store, webhook)
    assert list_tracks(receiver) == list_tracks(other) == [0, 1, 2] and not list_outbox(store)


def test_an_added_url_starts_at_the_next_event_and_an_omitted_one_keeps_its_events(store, receiver):
    first_url, second_url = f"http://{receiver.host}/first", f"http://{receiver.host}/second"
    create_webhooks(store, first_url)
    queue_events(store, [0])
    create_webhooks(store)
    first, second = create_webhooks(store, first_url, second_url)
    queue_events(store, [1])
    drain_sink(store, second)
    drain_sink(store, first)
    assert list_tracks(receiver) == [1, 0, 1]


def test_a_rename_and_an_erasure_reach_the_rejected_events(store, receiver):
    (webhook,), receiver.status = create_webhooks(store, f"http://{receiver.host}/"), 400
    queue_events(store, [0], "blue")
    drain_sink(store, webhook, max_attempts=4)
    with store.transaction():
        store.outbox.rename_person("blue", "green")
        assert [event.person for event in list_outbox(store)] == ["green"]
        store.outbox.remove_name("green", [])
    assert [(event.event, event.person) for event in list_outbox(store)] == [("retracted", None)]


def test_an_endless_response_times_out_and_blocks_no_other_sink(store, receiver, monkeypatch):
    monkeypatch.setattr(sink, "TIMEOUT_S", 1)
    with serve_endless_response() as (url, _):
        slow, healthy = create_webhooks(store, url, f"http://{receiver.host}/")
        queue_events(store, range(3))
        with run_sink(store, slow):
            with run_sink(store, healthy):
                wait_until(lambda: len(receiver.events) >= 3)
            wait_until(lambda: "no complete response" in slow.problem)
    assert len(list_outbox(store)) == 3


def test_abort_cancels_a_request_in_flight(store, monkeypatch):
    monkeypatch.setattr(sink, "TIMEOUT_S", 3600)
    with serve_endless_response() as (url, connected):
        (webhook,) = create_webhooks(store, url)
        queue_events(store, [0])
        with run_sink(store, webhook):
            wait_until(connected.is_set)
            webhook.abort()
    assert "before shutdown" in webhook.problem and len(list_outbox(store)) == 1


def test_the_delivery_loop_survives_an_unexpected_error(store, receiver, monkeypatch):
    (webhook,) = create_webhooks(store, f"http://{receiver.host}/")
    queue_events(store, [0])
    with run_sink(store, webhook), monkeypatch.context() as patch:
        wait_until(lambda: receiver.events)
        patch.setattr(webhook, "send", lambda *_: 1 / 0)
        queue_events(store, [1])
        wait_until(lambda: "ZeroDivisionError" in webhook.problem)
    assert list_tracks(receiver) == [0, 1]
