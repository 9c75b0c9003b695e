"""The MQTT sink, against a real mosquitto."""

import json
import shutil
import signal
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from datetime import datetime, timedelta

import jinja2
import pytest
from footage import write_demo_excerpt
from live.helpers import CLOSED_TRACK, drain_sink, list_outbox, queue_events, run_sink, subscribe_sinks
from live_rig import require_program, wait_until
from mqtt_rig import PASSWORD, Broker, serve_mqtt311_proxy

import reidkit
from reidkit.errors import ReidkitError
from reidkit.live.delivery import clear_broker
from reidkit.live.sinks import parse_broker_address, sink
from reidkit.live.sinks.mqtt import MqttSink
from reidkit.live.sinks.topics import Topics
from reidkit.matching.matcher import Match
from reidkit.store.broker import BrokerRecord
from reidkit.store.events import SightingEvent
from reidkit.store.rows import Source


@pytest.fixture
def broker(tmp_path):
    require_program("mosquitto", "apt install mosquitto")
    with closing(Broker(tmp_path)) as broker:
        yield broker


def create_sink(store, url):
    return subscribe_sinks(store, [MqttSink(parse_broker_address(url), store.directory.name)])[0]


def add_sighting(store, person, start=None):
    """Store a sighting of `person`, and queue its `closed` event."""
    with store.transaction():
        store.sources.put(source := Source(f"camera-{store.sources.count()}", None, "live", start=start))
        store.tracks.put(source, CLOSED_TRACK, "model", Match("named", person, 0.9, 1e-4))
        store.outbox.add([SightingEvent.from_match("closed", source, CLOSED_TRACK.number, (1, 5), (person, 0.9, 1e-4))])


def deliver_sighting(store, url, person):
    mqtt = create_sink(store, url)
    add_sighting(store, person)
    return drain_sink(store, mqtt)


def list_events(messages):
    return [json.loads(message.payload) for message in messages if message.topic.endswith("/events")]


def list_topics(broker, text):
    """Return the retained topics whose name or payload contains `text`."""
    return sorted(
        topic for topic, payload in broker.read_retained().items() if text.encode() in topic.encode() + payload
    )


def test_events_arrive_in_order_through_a_restart_of_the_broker(broker, store, monkeypatch):
    monkeypatch.setattr(sink, "MAX_BACKOFF_S", 0.5)
    with broker.subscribe("listener") as messages, run_sink(store, create_sink(store, broker.url)) as mqtt:
        queue_events(store, range(30))
        wait_until(lambda: list_events(messages))
        broker.close()
        queue_events(store, range(30, 40))
        wait_until(lambda: mqtt.problem)
        broker.start()
        wait_until(lambda: list_events(messages)[-1]["track"] == 39)
        assert broker.read_retained()["reidkit/run/status"] == b"online"
    assert list(dict.fromkeys(event["track"] for event in list_events(messages))) == list(range(40))
    assert broker.read_retained()["reidkit/run/status"] == b"offline"


def test_a_run_on_files_publishes_once_and_a_rename_or_an_erasure_clears_its_topics(
    broker, gallery, receiver, tmp_path
):
    clip, sinks = write_demo_excerpt(tmp_path / "a.mp4"), {"mqtt": broker.url, "webhook": f"http://{receiver.host}/"}
    with broker.subscribe() as messages:
        for _ in range(2):
            run = reidkit.match(clip, gallery, tmp_path / "site", **sinks)
        wait_until(lambda: list_events(messages) == receiver.events)
    assert [event["event"] for event in receiver.events] == ["opened", "closed"] * len(run.sightings) != []
    person, retained = run.sightings[0].person, broker.read_retained()
    assert retained[f"reidkit/site/people/{person}/crop"].startswith(b"\xff\xd8")
    sensor = json.loads(retained[f"homeassistant/binary_sensor/reidkit_site/{person}/config"])
    assert sensor["availability_topic"] in retained and json.loads(retained[sensor["state_topic"]])["person"] == person
    assert PASSWORD.encode() not in (run.folder / "results.sqlite").read_bytes()

    moved = run.folder.rename(tmp_path / "site-march")
    reidkit.gallery_rename(gallery, person, "new-name", moved)
    reidkit.match(clip, gallery, moved, **sinks)
    assert not list_topics(broker, person) and "reidkit/site/people/new-name/crop" in list_topics(broker, "new-name")

    with pytest.raises(ReidkitError, match="may still retain"):
        reidkit.gallery_remove(gallery, "new-name", moved)
    reidkit.erase(moved, mqtt=broker.url)
    assert broker.read_retained().keys() == {topic for topic in retained if person not in topic}
    assert not [name for name in (person, "new-name") if name.encode() in (moved / "results.sqlite").read_bytes()]


@pytest.mark.parametrize("is_concurrent", [False, True])
def test_two_runs_with_one_name_keep_their_own_connections_and_topics(broker, open_store, is_concurrent):
    stores = {"blue": open_store("north/site"), "green": open_store("south/site")}
    with ThreadPoolExecutor(2 if is_concurrent else 1) as executor:
        list(executor.map(lambda person: deliver_sighting(stores[person], broker.url, person), stores))
    prefixes = {person: store.outbox.broker.get().prefix for person, store in stores.items()}
    assert len(set(prefixes.values())) == 2 and min(prefixes.values()) == "reidkit/site"

    sinks = [create_sink(store, broker.url) for store in stores.values()]
    with broker.subscribe() as messages, run_sink(stores["green"], sinks[1]), run_sink(stores["blue"], sinks[0]):
        for store in stores.values():
            queue_events(store, [1], "nobody")
        wait_until(lambda: len(list_events(messages)) == 2)
        retained = broker.read_retained()
    assert [mqtt.failure_count for mqtt in sinks] == [0, 0]
    assert sum(message.payload == b"online" for message in messages) == 2
    for person, prefix in prefixes.items():
        assert retained[f"{prefix}/status"] == b"online" and retained[f"{prefix}/people/{person}/crop"] == b"jpeg"
        assert len(list_topics(broker, person)) == 5


def test_two_runs_given_one_prefix_do_not_clear_each_other(broker, open_store):
    for name, person in (("north", "blue"), ("south", "green")):
        deliver_sighting(open_store(name), f"{broker.url}/shared", person)
    assert len(list_topics(broker, "blue")) == len(list_topics(broker, "green")) == 5


def test_a_recreated_run_takes_over_its_predecessors_prefix(broker, open_store):
    deliver_sighting(store := open_store("site"), broker.url, "blue")
    shutil.rmtree(store.directory)
    deliver_sighting(open_store("site"), broker.url, "green")
    assert not list_topics(broker, "blue") and "reidkit/site/people/green/state" in list_topics(broker, "green")


def test_topics_of_an_earlier_prefix_are_cleared(broker, store):
    deliver_sighting(store, broker.url, "blue")
    deliver_sighting(store, f"{broker.url}/moved", "blue")
    assert len(topics := list_topics(broker, "blue")) == 5 and all("moved" in topic for topic in topics)


def test_topics_retained_by_an_earlier_release_are_cleared(broker, store):
    topics = Topics("reidkit/old-name")
    state = {topics.get_state_topic("blue"): '{"id": "door/1"}', topics.get_crop_topic("blue"): "jpeg"}
    broker.publish_retained(topics.build_discovery_messages("blue") | state)
    with store.transaction():
        store.outbox.broker.put(BrokerRecord(f"mqtt://127.0.0.1:{broker.port}", "old-name", None))
    clear_broker(store, broker.url)
    assert not list_topics(broker, "blue")


def test_events_that_the_acl_refuses_stay_pending(broker, store):
    broker.set_acl("readwrite elsewhere/#")
    mqtt = deliver_sighting(store, broker.url, "blue")
    assert mqtt.problem == "the broker refuses events: not authorized" and len(list_outbox(store)) == 1
    broker.set_acl("readwrite #")
    with broker.subscribe() as messages:
        assert not drain_sink(store, create_sink(store, broker.url)).problem
        wait_until(lambda: list_events(messages))
    assert len(list_topics(broker, "blue")) == 5


def test_an_acl_that_allows_only_events_gives_a_warning_and_blocks_nothing(broker, store):
    broker.set_acl("write reidkit/run/events")
    mqtt = deliver_sighting(store, broker.url, "blue")
    assert not mqtt.problem and "not authorized" in mqtt.warning and "blue" not in mqtt.warning
    assert not list_outbox(store) and not store.outbox.broker.get_topics()


def test_clearing_needs_no_read_permission_and_reports_a_refusal(broker, store):
    broker.set_acl("write #")
    deliver_sighting(store, broker.url, "blue")
    with store.transaction():
        store.tracks.drop([sighting.id for sighting in store.sightings.list_named()])
    broker.set_acl("read #")
    with pytest.raises(ReidkitError, match="not authorized"):
        clear_broker(store, broker.url)
    broker.set_acl("write #")
    clear_broker(store, broker.url)
    assert not [topic for topic in broker.read_retained() if "/people/" in topic]


@pytest.mark.parametrize("refusal", [b"\x20\x02\x00\x01", b""], ids=["connack", "closed-socket"])
def test_a_broker_without_mqtt_5_works(broker, store, refusal):
    with serve_mqtt311_proxy(broker, refusal) as url:
        mqtt = create_sink(store, url)
        add_sighting(store, "blue", start=datetime.now())
        assert drain_sink(store, mqtt).failure_count == 0
    assert len(list_topics(broker, "blue")) == 5 and not list_outbox(store)


def test_the_broker_expires_a_stopped_runs_state_and_crop(broker, store):
    mqtt = create_sink(store, broker.url)
    add_sighting(store, "blue", start=datetime.now() - timedelta(days=30, seconds=5))
    add_sighting(store, "green", start=datetime.now())
    drain_sink(store, mqtt)
    wait_until(lambda: "reidkit/run/people/blue/crop" not in broker.read_retained())
    assert "reidkit/run/people/green/crop" in broker.read_retained()


@pytest.mark.parametrize(("payload", "expected"), [("", "OFF"), ('{"in_view": true, "camera": null}', "ON")])
def test_home_assistant_templates_give_valid_json_for_a_cleared_state(payload, expected):
    """Home Assistant defines `value`, and `value_json` only if the payload parses."""

    def render(key):
        variables = {"value": payload} | ({"value_json": json.loads(payload)} if payload else {})
        return jinja2.Template(sensor[key], undefined=jinja2.StrictUndefined).render(variables)

    sensor = json.loads(Topics("site").build_discovery_messages("a")["homeassistant/binary_sensor/site/a/config"])
    assert json.loads(render("json_attributes_template")) == json.loads(payload or "{}")
    assert (render("value_template"), sensor["device_class"]) == (expected, "occupancy")


def test_a_name_with_topic_wildcards_is_one_topic_level(broker, store):
    assert not deliver_sighting(store, broker.url, "a/#+").problem
    assert [len(topic.split("/")) for topic in list_topics(broker, "/crop") if topic.endswith("crop")] == [5]


@pytest.mark.parametrize(
    ("is_trusted", "password", "expected"),
    [(True, PASSWORD, ""), (False, PASSWORD, "certificate"), (True, "x", "refuses")],
)
def test_tls_and_the_login_are_checked(broker, store, tmp_path, monkeypatch, is_trusted, password, expected):
    if is_trusted:
        monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "cert.pem"))
    mqtt = drain_sink(store, create_sink(store, f"mqtts://box:{password}@127.0.0.1:{broker.tls_port}"))
    assert expected in mqtt.problem and bool(mqtt.problem) == bool(expected)


def test_a_running_box_clears_an_erased_person_and_goes_offline_when_killed(
    broker, server, clip, start_live_run, gallery, tmp_path
):
    server.publish("door", clip)
    process = start_live_run(cameras={"door": server.get_url("door")}, mqtt=f"{broker.url}/site")
    wait_until(lambda: "site/people/brown-jacket/crop" in broker.read_retained(), "a crop")
    reidkit.gallery_remove(gallery, "brown-jacket", tmp_path / "run")
    wait_until(lambda: not list_topics(broker, "brown-jacket"), "the topics to be cleared")
    process.stop(signal.SIGKILL)
    wait_until(lambda: broker.read_retained()["site/status"] == b"offline", "the last will")
