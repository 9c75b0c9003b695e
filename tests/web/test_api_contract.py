"""Every route's requests, responses and errors conform to the OpenAPI schema that the app serves."""

import re

import pytest
from jsonschema import Draft202012Validator
from live_rig import wait_until
from starlette.routing import compile_path
from web.helpers import PERSON, PHOTO, find_concurrent_tracks, find_two_camera_journey, read_tracks

LIVE_PATHS = {"/api/live", "/api/zones", "/api/cameras/{camera}/zones", "/tracks/{track}/still.jpg"}
TRACK_KEYS = {"id", "video", "track", "camera", "start_s", "end_s", "start_time", "end_time", "status", "person"}
TRACK_KEYS |= {"runner_up", "score", "chance", "confirmed", "open", "identity", "weight"}


class ContractClient:
    """Validates each exchange against the schema, and records which operations have succeeded."""

    def __init__(self, client):
        self._client, self.schema, self.covered = client, client.get("/openapi.json").json(), set()

    def list_operations(self):
        return {(method, path) for path, methods in self.schema["paths"].items() for method in methods}

    def call(self, method, path, expected_status=200, body=None, content=None, **query):
        template = next(
            template
            for known_method, template in self.list_operations()
            if known_method == method and compile_path(template)[0].match(path)
        )
        operation = self.schema["paths"][template][method]
        assert query.keys() <= {parameter["name"] for parameter in operation.get("parameters", [])}
        if body is not None:
            errors = self._validate(body, operation["requestBody"]["content"]["application/json"]["schema"])
            assert bool(errors) == (expected_status == 422), errors
        response = self._client.request(method, path, params=query, json=body, content=content)
        assert response.status_code == expected_status, response.text
        media_type = response.headers["Content-Type"].partition(";")[0]
        documented = operation["responses"][str(expected_status)]["content"][media_type]
        if expected_status == 200:
            self.covered.add((method, template))
        if media_type != "application/json":
            return response.content
        assert not self._validate(response.json(), documented["schema"])
        return response.json()

    def _validate(self, value, schema):
        validator = Draft202012Validator(schema | {"components": self.schema["components"]})
        return [error.message for error in validator.iter_errors(value)]


@pytest.fixture
def api(app):
    return ContractClient(app)


def test_every_json_response_has_a_typed_model(api):
    for method, path in api.list_operations():
        responses = api.schema["paths"][path][method]["responses"]
        assert {"400", "401", "404", "422"} <= responses.keys()
        for status, response in responses.items():
            if path.startswith("/api/") or status != "200":
                schema = response["content"]["application/json"]["schema"]
                model = api.schema["components"]["schemas"][schema.get("items", schema)["$ref"].rpartition("/")[2]]
                assert set(model["required"]) == model["properties"].keys() != set(), (path, status)
    assert api.schema["components"]["schemas"]["TrackResponse"]["properties"].keys() == TRACK_KEYS


def test_every_route_of_a_run_on_files(api, run, original):
    journey = find_two_camera_journey(original)
    identity, track = journey.identity, journey.sightings[-1].id
    assert api.call("get", "/api/status")["cameras"] == ["door", "yard"]
    people = api.call("get", "/api/people", camera="door", after="0", before="0:03")["items"]
    assert {item["camera"] for person in people for item in person["tracks"]} == {"door"}
    assert api.call("get", "/api/identities", page=1)["total"] == len(original.identities)
    assert len(api.call("get", f"/api/identities/{identity}")["tracks"]) == len(journey.sightings)
    assert api.call("get", "/api/review", status="named")["total"] == len(original.sightings)

    assert api.call("get", "/api/describe", text="dark top", top=2)["notes"] == ["Searched for: dark top."]
    assert api.call("get", "/api/visits", zone="all=0,0,1,1", gap=60)["visitors"] == len(original.identities)
    assert api.call("put", "/api/visits/options", body={"zones": ["door:left=0,0,0.5,1"], "gap_s": 9})["gap_s"] == 9

    reviewed = api.call("put", f"/api/tracks/{track}/review", body={"person": "guest", "verdict": "confirmed"})
    assert api.call("get", f"/api/tracks/{track}")["reviews"] == reviewed["reviews"] != []
    assert api.call("delete", f"/api/tracks/{track}/review", person="guest")["reviews"] == []
    decision = api.call("post", "/api/reviews", body={"person": "guest", "confirmed": [track]})["revision"]
    api.call("post", f"/api/decisions/{decision}/undo")
    longest = max(read_tracks(run).values(), key=lambda sighting: sighting.end_s - sighting.start_s)
    drop = api.call("delete", f"/api/tracks/{longest.id}/crops/1")
    cut = api.call("post", f"/api/tracks/{longest.id}/cut", body={"seconds": (longest.start_s + longest.end_s) / 2})
    assert api.call("get", f"/api/tracks/{cut['track']}")["end_s"] == longest.end_s
    for edit in (cut, drop):
        api.call("post", f"/api/decisions/{edit['revision']}/undo")
    other = api.call("post", f"/api/tracks/{track}/take-out")["identity"]
    assert api.call("post", f"/api/identities/{identity}/merge", body={"other": other})["identity"] == identity

    upload = api.call("post", "/api/uploads", content=PHOTO.read_bytes())["upload"]
    assert api.call("get", "/api/search", upload=upload, top=1)[0]["person"] == PERSON
    assert {person["track"] for person in api.call("get", "/api/frame/people", video="door.mp4", seconds=1)} - {None}
    assert api.call("post", "/api/gallery", body={"name": "guest", "upload": upload})["photos"] == 1
    assert api.call("post", "/api/gallery/rename", body={"name": "guest", "new_name": "visitor"})["name"] == "visitor"
    assert "visitor" in [person["name"] for person in api.call("get", "/api/gallery")]

    key = api.call("get", "/api/gallery/photos", name=PERSON)[0]["key"]
    removal = api.call("delete", "/api/gallery/photos", name=PERSON, key=key)["removal"]
    assert api.call("post", f"/api/gallery/removals/{removal}/undo")["photos"] == 1

    pack = api.call("post", "/api/packs", body={"identity": identity}, camera="yard")["pack"]
    wait_until(lambda: api.call("get", f"/api/packs/{pack}")["done"])
    assert api.call("get", f"/packs/{pack}.zip").startswith(b"PK")
    assert api.call("get", "/tracks.csv").startswith(b"video,track,")
    for path, query in [
        (f"/tracks/{track}/crops/0.jpg", {}),
        (f"/uploads/{upload}.jpg", {}),
        ("/gallery/photo.jpg", {"name": PERSON}),
    ]:
        assert api.call("get", path, **query).startswith(b"\xff\xd8")
    for path, query in [
        (f"/tracks/{track}/clip.mp4", {}),
        (f"/tracks/{track}/preview.mp4", {}),
        ("/footage.mp4", {"video": "yard.avi"}),
    ]:
        assert b"ftyp" in api.call("get", path, **query)[:12]

    preview = api.call("get", "/api/gallery/erasure", name="visitor")
    assert (
        api.call("delete", "/api/gallery", name="visitor", digest=preview["digest"])["photos"] == preview["photos"] == 1
    )
    preview = api.call("get", f"/api/identities/{identity}/erasure")
    assert api.call("delete", f"/api/identities/{identity}", digest=preview["digest"])["tracks"] == preview["tracks"]
    assert api.covered == {operation for operation in api.list_operations() if operation[1] not in LIVE_PATHS}


def test_every_route_of_a_live_run(start_app, site_path):
    api = ContractClient(start_app(config=site_path))
    wait_until(
        lambda: (state := api.call("get", "/api/live", picture="door/0"))["events"] and state["cameras"][0]["people"]
    )
    track = wait_until(lambda: api.call("get", "/api/live")["sightings"])[0]["id"]
    assert api.call("get", f"/tracks/{track}/still.jpg").startswith(b"\xff\xd8")
    path, zone = "/api/cameras/door/zones", [[0, 0], [1, 0], [1, 0.1]]
    assert api.call("put", path, body={"zones": [zone]})["zones"] == [zone]
    (stored_zone,) = api.call("get", "/api/zones", camera="door")
    assert api.call("patch", "/api/zones", body={"remove": stored_zone}, camera="door")["zones"] == []
    api.call("patch", "/api/zones", 400, body={"add": stored_zone | {"kind": "count"}}, camera="door")
    api.call("put", "/api/cameras/nowhere/zones", 404, body={"zones": []})
    api.call("put", path, 400, body={"zones": [[[0, 0], [0.5, 0.5], [0.5, 0.5]]]})
    api.call("put", path, 422, body={"zones": [[[0]]]})
    assert api.covered == {operation for operation in api.list_operations() if operation[1] in LIVE_PATHS}


def test_errors_have_their_documented_status_and_show_no_server_path(api, run, tmp_path):
    first, second = find_concurrent_tracks(run)
    huge_id, review = "9" * 30, {"person": PERSON, "verdict": "confirmed"}
    api.call("put", f"/api/tracks/{first.id}/review", body=review)
    errors = [
        api.call("get", "/api/people", 400, after="yesterday"),
        api.call("get", "/api/search", 400, track=first.id, camera="nowhere"),
        api.call("get", "/api/search", 400, track=first.id, after="2025-03-01T05:00"),
        api.call("post", "/api/uploads", 400, content=b"no photo"),
        api.call("post", "/api/packs", 400, body={}),
        api.call("post", "/api/packs", 400, body={"person": "nobody"}),
        api.call("post", "/api/gallery", 400, body={"name": "../outside", "track": first.id}),
        api.call("post", "/api/gallery/rename", 400, body={"name": "nobody", "new_name": "anybody"}),
        api.call("delete", "/api/gallery", 400, name="nobody"),
        api.call("put", f"/api/tracks/{first.id}/review", 400, body={"person": "nobody", "verdict": "rejected"}),
        api.call("get", "/api/search", 404, video="door.mp4", seconds=1, x=0, y=1),
        api.call("get", "/api/search", 404, upload="expired"),
        api.call("get", "/api/frame/people", 404, video="other.mp4", seconds=1),
        api.call("get", "/footage.mp4", 404, video="door.mp4", start=100),
        api.call("get", f"/tracks/{first.id}/clip.mp4", 404, part=9),
        api.call("get", "/api/packs/expired", 404),
        api.call("get", "/api/live", 404),
        api.call("post", "/api/uploads", 413, content=bytes(20_000_001)),
        api.call("get", "/api/review", 422, page=0),
        api.call("get", "/other.csv", 422),
        api.call("put", f"/api/tracks/{first.id}/review", 422, body=review | {"verdict": "maybe"}),
    ]
    bodies = {"put": review, "post": {"other": first.identity, "seconds": 1}}
    for method, path in api.list_operations():
        if re.search(r"{(track|identity|decision)}", path):
            body = bodies[method] if "requestBody" in api.schema["paths"][path][method] else None
            errors += [api.call(method, re.sub(r"{\w+}", value, path), 404, body) for value in ("9999", huge_id)]
    assert not [error for error in errors if re.search(f"{tmp_path}|--(point|start-time|person)", error["detail"])]

    conflicts = [
        api.call("put", f"/api/tracks/{first.id}/review", 409, body=review, revision=0),
        api.call("delete", "/api/gallery", 409, name=PERSON, digest="outdated"),
        api.call("post", f"/api/identities/{first.identity}/merge", 409, body={"other": second.identity}),
        api.call("post", "/api/reviews", 409, body={"person": "guest", "confirmed": [first.id]}),
    ]
    assert [error["code"] for error in conflicts] == ["stale", "stale", "overlap", "overwrite"]


def test_a_missing_token_has_the_documented_error(api, app):
    del app.headers["Authorization"]
    assert "Bearer" in api.call("get", "/api/status", 401)["detail"]
