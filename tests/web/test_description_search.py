"""Searching by description with the real models: the command, the function and the page."""

import json
import shutil

import pytest
from playwright.sync_api import expect

import reidkit
from reidkit.errors import UsageError
from reidkit.runs.recordings import embed_missing_vectors
from reidkit.runtime.models import open_model
from reidkit.store.store import Store


def test_the_demo_finds_a_person_by_their_clothes(cli, tmp_path):
    assert "visits.html" in cli("demo").stdout and "junction" in (tmp_path / "runs/demo/visits.csv").read_text()
    result = cli("search", "runs/demo", "--describe", "a man in a red jacket, tall", "--json")
    rows = json.loads(result.stdout)
    likely = {row["person"]: row["identity"] for row in rows if row["likely"]}
    assert likely.keys() == {"red-and-navy", None}  # the other red jacket is a stranger's
    identities = [row["identity"] for row in rows if row["identity"]]
    assert len(identities) == len(set(identities)) > 3
    for text in (result.stderr, (tmp_path / "runs/demo/like.html").read_text("utf-8")):
        assert "Not used: tall." in text and "never used: man." in text
    reidkit.erase("runs/demo", identity=likely["red-and-navy"])
    assert not (tmp_path / "runs/demo/like.html").exists()
    assert "red-and-navy" not in cli("search", "runs/demo", "--describe", "red jacket").stdout


def test_filters_duplicate_runs_and_invalid_options(run, tmp_path):
    results = reidkit.search([run, shutil.copytree(run, tmp_path / "copy")], describe="jeans", camera="yard").results
    assert {(result.run, result.sighting.camera) for result in results} == {(run, "yard")}
    assert [result.score for result in results] == sorted((result.score for result in results), reverse=True)
    assert reidkit.search(run, describe="jeans", after=9999).results == []
    for options in ({"like": "door.mp4#1"}, {"model": "other.onnx"}):
        with pytest.raises(UsageError, match="--describe"):
            reidkit.search(run, describe="jeans", **options)


def test_a_gray_run_of_another_embedder_is_searched(run, other_embedder):
    with Store(run) as store:
        embed_missing_vectors(store, embedder := open_model(other_embedder, "embedder", "cpu"))
        with store.transaction():
            store._db.execute("DELETE FROM vectors WHERE model != ?", (embedder.fingerprint[:12],))
            store._db.execute("UPDATE tracks SET is_gray = 1")
            store.put_settings(model_fingerprint=embedder.fingerprint)
    ranking = reidkit.search(run, describe="red shirt, black trousers")
    assert len(ranking.results) > 2 and "only light and dark count: door, yard" in ranking.notes[-1]


def test_confirming_a_result_continues_as_a_search_by_example(app, open_page):
    page = open_page(app, "/search")
    page.get_by_label("Describe their clothes").fill("<b>woman")
    page.keyboard.press("Enter")
    expect(page.locator(".notice.bad")).to_contain_text("no usable word")
    page.get_by_label("Description").fill("dark jacket")
    page.keyboard.press("Enter")
    expect(page.locator("header p")).to_contain_text("Searched for: dark top, long sleeves.")
    page.get_by_role("link", name="This is them").first.click()
    expect(page.get_by_text("The person asked for")).to_be_visible()
