import pickle
import shutil
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image, ImageFilter, ImageOps
from tracking.synthetic import FakeDetector, FakeEmbedder, render_scene

from reidkit.errors import UsageError
from reidkit.files import ASSETS, compute_sha256, get_cache_directory
from reidkit.gallery import cache, checks
from reidkit.gallery.borders import find_content_box
from reidkit.gallery.layout import (
    compute_gallery_version,
    find_person_directories,
    list_gallery,
    mark_groups,
    resolve_name,
)
from reidkit.gallery.loading import erase_cached_vectors, open_gallery
from reidkit.gallery.photos import find_person
from reidkit.media.photo import from_jpeg, read_photo, to_jpeg
from reidkit.vectors import l2_normalize


def save_scene(path, people, size=(480, 288)):
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(render_scene(people, size)).save(path)
    return path


def save_crop(path, color, height=120, fill=0.9):
    """The noise keeps the background from being a uniform border."""
    image = render_scene([(color, height / 4, height, height * fill)], (height // 2, height))
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(image + np.random.default_rng(0).integers(6, size=image.shape, dtype=np.uint8)).save(path)
    return path


def load_gallery(directory, embedder=None):
    return open_gallery(directory, embedder or FakeEmbedder(), FakeDetector())


@pytest.fixture
def directory(tmp_path):
    save_crop(tmp_path / "people/red/1.png", "red")
    save_crop(tmp_path / "people/blue/1.png", "blue")
    return tmp_path / "people"


def test_scene_is_cropped_to_its_person(directory):
    save_scene(directory / "green/scene.png", [("green", 100, 250, 200), ("red", 300, 100, 50)])
    save_scene(directory / "green/upright.png", [("green", 150, 700, 400)], (360, 780))
    save_crop(directory / "white/large.png", "white", 800)
    gallery = pickle.loads(pickle.dumps(load_gallery(directory)))
    assert gallery.names == ["blue", "green", "red", "white"]
    assert gallery.centroids[:, :4].argmax(axis=1).tolist() == [2, 1, 0, 3]
    assert [photo.path.name for photo in gallery.photos if photo.box] == ["scene.png", "upright.png"]
    assert gallery.photos[1].box == pytest.approx((60, 50, 140, 250), abs=3)


def test_unusable_photos_are_reported_and_skipped(directory, caplog):
    save_scene(directory / "red/pair.png", [("green", 100, 250, 200), ("red", 300, 250, 180)])
    save_scene(directory / "red/nobody.png", [])
    save_scene(directory / "red/dot.png", [], (1, 1))
    save_crop(directory / "loose.png", "red")
    save_crop(directory / ".trash/old.png", "red")
    (directory / "red/broken.jpg").write_text("text")
    (directory / "red/notes.txt").write_text("text")
    gallery = load_gallery(directory)
    messages = {path.stem: message for path, message in gallery.failures}
    expected_text = {
        "pair": "several",
        "nobody": "no person",
        "dot": "1x1",
        "loose": "directory",
        "broken": "not an image",
    }
    assert messages.keys() == expected_text.keys()
    assert all(word in messages[name] and name in caplog.text for name, word in expected_text.items())
    assert len(gallery.photos) == 2


def test_a_missing_or_empty_gallery_is_a_usage_error(tmp_path):
    with pytest.raises(UsageError, match="not a directory"):
        load_gallery(tmp_path / "missing")
    with pytest.raises(UsageError, match="no usable photos"):
        load_gallery(tmp_path)


def test_cache_is_keyed_by_content_and_model(directory):
    embedder = FakeEmbedder()
    original, version = load_gallery(directory, embedder), compute_gallery_version(directory)
    assert (
        load_gallery(directory, embedder).fingerprint,
        embedder.image_count,
        compute_gallery_version(directory),
    ) == (
        original.fingerprint,
        2,
        version,
    )

    (directory / "red").rename(directory / "scarlet")
    renamed = load_gallery(directory, embedder)
    assert (renamed.names, embedder.image_count) == (["blue", "scarlet"], 2)
    assert renamed.fingerprint != original.fingerprint and compute_gallery_version(directory) != version

    save_crop(directory / "blue/1.png", "green")
    assert (load_gallery(directory, embedder).centroids[0].argmax(), embedder.image_count) == (1, 3)
    embedder.fingerprint = "another"
    load_gallery(directory, embedder)
    assert embedder.image_count == 5


def test_corrupt_cache_is_rebuilt(directory):
    before = load_gallery(directory)
    path = cache.get_cache_path(directory, FakeEmbedder.fingerprint, FakeDetector.fingerprint)
    path.write_bytes(path.read_bytes()[:100])
    assert np.array_equal(load_gallery(directory).vectors, before.vectors)


def test_erasure_removes_vectors_from_every_copy_of_the_gallery(directory, tmp_path):
    load_gallery(shutil.copytree(directory, tmp_path / "copy"))
    deleted_digest = compute_sha256(save_crop(directory / "red/old.png", "red", 77))
    load_gallery(directory)
    (directory / "red/old.png").unlink()
    erase_cached_vectors(directory, [directory / "red/1.png"])
    cached_digests = {key for path in get_cache_directory().glob("galleries/*") for key in cache.load_entries(path)}
    assert (
        not cached_digests & {deleted_digest, compute_sha256(directory / "red/1.png")}
        and compute_sha256(directory / "blue/1.png") in cached_digests
    )


def test_a_good_gallery_gets_no_warning(directory):
    save_crop(directory / "red/2.png", "red", 100)
    assert checks.check_gallery(load_gallery(directory)) == []


def test_look_alikes_and_poor_photos_are_reported(directory):
    save_crop(directory / "twin/1.png", "blue", 100)
    save_crop(directory / "red/tiny.png", "red", 30)
    save_crop(directory / "red/misfiled.png", "green")
    with Image.open(save_crop(directory / "white/1.png", "white")) as image:
        image.filter(ImageFilter.GaussianBlur(6)).save(directory / "white/soft.png")
        image.point(lambda value: value // 12).save(directory / "white/dim.png")
    gallery = load_gallery(directory)
    text = "\n".join(map(": ".join, checks.check_gallery(gallery)))
    for expected_text in (
        "blue: looks like twin",
        "tiny.png is too small",
        "misfiled.png is unlike",
        "soft.png is blurred",
    ):
        assert expected_text in text
    assert "white: dim.png is too dark" in text
    wide = replace(gallery, photos=[replace(photo, width=200) for photo in gallery.photos])
    assert ("blue", "1.png may not show the whole person, from head to feet") in checks.check_gallery(wide)


def test_preloaded_gallery_is_plain_data_with_cached_gray_vectors(directory):
    embedder = FakeEmbedder()
    expected = load_gallery(directory, embedder).grayscale.vectors
    serialized = pickle.dumps(open_gallery(directory, embedder, FakeDetector(), preload=True))
    shutil.rmtree(directory)
    assert b"FakeEmbedder" not in serialized and embedder.image_count == 4
    assert np.array_equal(pickle.loads(serialized).grayscale.vectors, expected)


def test_names_that_differ_in_letter_case_are_one_person(directory):
    for name in ("RED", "staff/Zoë", "Staff/ZOE\u0308", "staff/bob"):
        save_crop(directory / name / "2.png", "red")
    assert load_gallery(directory).names == ["RED", "Staff/ZOË", "Staff/bob", "blue"]
    assert sorted(find_person_directories(directory, "Red")) == [directory / "RED", directory / "red"]
    assert [resolve_name(directory, name) for name in ("STAFF/BOB", "Eve")] == ["Staff/bob", "Eve"]
    assert find_person_directories(directory, "STAFF") == []


def test_last_member_of_a_marked_group_keeps_its_name(directory):
    for name in ("staff/alice", "staff/bob"):
        save_crop(directory / name / "1.png", "green")
    mark_groups(directory, "staff/bob")
    shutil.rmtree(directory / "staff/bob")
    assert sorted(list_gallery(directory).photos.values()) == ["blue", "red", "staff/alice"]


class NoisyEmbedder(FakeEmbedder):
    """No two vectors are near-duplicates."""

    def __call__(self, images):
        return [l2_normalize(np.hstack([super().__call__(images)[0], 0.35 * np.eye(len(images), dtype=np.float32)]))]


def test_two_wrong_photos_among_seven_are_left_out_and_reported(directory, caplog):
    for index, color in enumerate(["red"] * 4 + ["green"] * 2):
        save_crop(directory / f"red/extra-{index}.png", color, fill=0.82 + 0.016 * index)
    gallery = load_gallery(directory, NoisyEmbedder())
    assert [photo.path.name for photo in gallery.photos if photo.is_outlier] == ["extra-4.png", "extra-5.png"]
    assert len(gallery.templates.vectors) == 2 and gallery.centroids[1, 1] == 0
    assert "extra-4.png is unlike" in caplog.text


@pytest.mark.parametrize("border", [(30, 30, 30, 30), (60, 0, 60, 0), (0, 0, 90, 0), (0, 40, 0, 40)])
@pytest.mark.parametrize("color", ["white", "black", "gold"])
def test_border_is_trimmed_from_a_real_crop(border, color):
    for path in sorted((ASSETS / "demo").rglob("*.jpg")):
        crop = read_photo(path)
        assert find_content_box(crop) is None
        framed = from_jpeg(to_jpeg(np.asarray(ImageOps.expand(Image.fromarray(crop), border, color))))
        left, top = border[:2]
        expected = left, top, left + crop.shape[1], top + crop.shape[0]
        assert find_person(framed, FakeDetector()) == pytest.approx(expected, abs=4)
