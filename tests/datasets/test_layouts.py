import subprocess
import sys
from pathlib import Path

import h5py
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

from reidkit.datasets import layouts
from reidkit.datasets.boxes import open_boxes
from reidkit.datasets.layouts import list_images, open_dataset
from reidkit.datasets.names import DatasetName, select_unseen_split
from reidkit.datasets.samples import Sample, load_images
from reidkit.datasets.splits import split_holdout
from reidkit.errors import ReidkitError, UsageError


def create_files(directory, *names):
    for name in names:
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        (directory / name).touch()
    return directory


def get_people(samples):
    return {sample.person for sample in samples}


def get_labels(samples):
    return [(sample.person, sample.camera) for sample in samples]


def test_market_drops_junk_and_keeps_distractors_apart(tmp_path, monkeypatch):
    root = tmp_path / "Market-1501-v15"
    create_files(root / "bounding_box_train", "0002_c1s1_000451_03.jpg", "Thumbs.db", "._0002_c1s1_000451_03.jpg")
    create_files(root / "query", "0001_c2s1_000301_00.jpg.jpg")
    create_files(root / "gt_bbox", "0001_c2s1_000302_00.jpg")
    create_files(root / "bounding_box_test", "-1_c1s1_1.jpg", "0000_c1s1_1.jpg", "0000_c1s1_2.jpg", "0001_c6s1_1.jpg")
    assert (open_dataset(root).name, open_dataset(root).terms) == ("Market-1501-v15", "not stated")
    monkeypatch.setitem(layouts.KNOWN_SIZES, (1, 1), layouts.KNOWN_SIZES[12936, 3368])
    market = open_dataset(tmp_path)
    assert (market.name, market.terms) == ("Market-1501", "research only")
    assert get_labels(market.train + market.query + market.more_queries) == [("0002", 1), ("0001", 2), ("0001", 2)]
    assert len(get_people(market.gallery)) == len(market.gallery) == 3


def test_cuhk03_new_protocol_has_two_kinds_of_boxes(tmp_path):
    for camera, boxes in enumerate(("detected", "labeled"), 1):
        create_files(tmp_path / boxes, f"bounding_box_train/0001_c{camera}_1.png", "query/0003_c1_1.png")
    assert get_labels(open_dataset(tmp_path).train) == [("0001", 1)]
    assert get_labels(open_dataset(f"{tmp_path}:labeled").train) == [("0001", 2)]
    with pytest.raises(UsageError, match=":detected or :labeled"):
        open_dataset(f"{tmp_path}:486")


def test_cuhk03_new_protocol_samples_100_test_people(tmp_path, monkeypatch):
    for part, numbers in (("bounding_box_train", range(1, 30)), ("bounding_box_test", range(30, 150))):
        create_files(tmp_path / "detected" / part, *(f"{n:04}_c{camera}_1.png" for n in numbers for camera in (1, 2)))
    create_files(tmp_path / "detected/query", "0030_c1_2.png")
    monkeypatch.setitem(layouts.KNOWN_SIZES, (58, 1), layouts.KNOWN_SIZES[7365, 1400])
    dataset = open_dataset(f"{tmp_path}:100", 2)
    assert (dataset.name, dataset.single_shot) == ("CUHK03-NP:detected100 (split 2)", True)
    assert len(get_people(dataset.query)) == 100 and min(get_people(dataset.query)) >= "0030"
    assert len(get_people(dataset.train)) == 49 and not get_people(dataset.train) & get_people(dataset.gallery)
    with pytest.raises(UsageError, match="holds test people"):
        select_unseen_split("CUHK03-NP:detected", [dataset.name], None)


@pytest.mark.parametrize(("train", "test"), [("train", "test"), ("mask_train_v2", "mask_test_v2")])
def test_msmt17_follows_its_lists_and_their_cameras(tmp_path, train, test):
    for number, (part, directory) in enumerate(
        {"train": train, "val": train, "query": test, "gallery": test}.items(), 1
    ):
        create_files(tmp_path / "MSMT17" / directory, name := f"0000/0000_00{number}_1{number}_0303morning_0015_0.jpg")
        (tmp_path / f"MSMT17/list_{part}.txt").write_bytes(f"{name} 0\r\n\r\n".encode())
    dataset = open_dataset(tmp_path)
    assert [[s.camera for s in part] for part in (dataset.train, dataset.query, dataset.gallery)] == [
        [11, 12],
        [13],
        [14],
    ]
    assert get_people(dataset.query) == get_people(dataset.gallery) != get_people(dataset.train)
    assert dataset.name == "MSMT17" and all(sample.path.exists() for sample in dataset.train + dataset.gallery)


def test_cuhk01_protocols(tmp_path):
    create_files(
        tmp_path / "campus", *(f"{person:04}00{view}.png" for person in range(1, 501) for view in (1, 2, 3, 4))
    )
    small, large = open_dataset(tmp_path, 3), open_dataset(f"{tmp_path}/campus:486", 3)
    assert (small.name, small.splits, small.single_shot) == ("CUHK01:100 (split 3)", 10, True)
    assert [len(get_people(part)) for part in (small.query, small.train, large.query, large.train)] == [
        100,
        400,
        486,
        14,
    ]
    assert {s.path.stem[-1] for s in small.query} == {"1", "2"}
    assert {s.path.stem[-1] for s in small.gallery} == {"3", "4"}
    assert not get_people(small.query) & get_people(small.train + large.train)
    assert get_people(small.query) != get_people(open_dataset(tmp_path, 4).query)
    with pytest.raises(UsageError, match="splits 0 to 9"):
        open_dataset(tmp_path, 10)


def test_viper_splits_are_deterministic(tmp_path):
    create_files(tmp_path, *(f"cam_{view}/{person:03}_45.bmp" for person in range(8) for view in "ab"))
    viper = open_dataset(tmp_path)
    # Trained models depend on this draw, so it must never change.
    assert get_people(viper.query) == get_people(viper.gallery) == {"000", "001", "003", "005"}
    assert len(viper.train) == 8


def test_cuhk03_mat(tmp_path, monkeypatch):
    monkeypatch.setenv("REIDKIT_CACHE", str(tmp_path / "cache"))
    image = np.random.default_rng(0).integers(0, 200, (12, 5, 3), np.uint8)
    with h5py.File(tmp_path / "cuhk-03.mat", "w", userblock_size=512) as file:

        def store_values(values, dtype=None):
            return file.create_dataset(f"#refs#/{len(file['#refs#'])}", data=np.array(values, dtype).T).ref

        file.create_group("#refs#")
        empty = store_values([0, 0], np.uint64)
        for brightness, boxes in enumerate(("detected", "labeled")):
            person = [store_values(image + brightness)] * 4 + [empty] + [store_values(image + brightness)] * 5
            file[boxes] = np.array([[store_values([person] * 3, h5py.ref_dtype) for _ in range(5)]], h5py.ref_dtype)
        tests = [store_values([[1, 1 + split % 3], [3, 2]], float) for split in range(20)]
        file["testsets"] = np.array([tests], h5py.ref_dtype)

    cuhk = open_dataset(tmp_path, 19)
    assert (cuhk.name, cuhk.splits, cuhk.single_shot) == ("CUHK03:detected (split 19)", 20, True)
    assert get_labels(cuhk.query) == [("1-002", 1)] * 4 + [("3-002", 1)] * 4
    assert (len(cuhk.gallery), len(get_people(cuhk.train))) == (10, 7)
    assert (load_images(cuhk.query, 12, 5) == image).all()
    assert (load_images(open_dataset(tmp_path / "cuhk-03.mat:labeled").query, 12, 5) == image + 1).all()
    with pytest.raises(ReidkitError, match=r"other\.mat: cannot unpack"):
        open_dataset(create_files(tmp_path, "other.mat") / "other.mat")


def test_directory_per_person(tmp_path, caplog):
    caplog.set_level("INFO")
    names = ["test", "campus", *(f"person {number}" for number in range(18))]
    site = create_files(tmp_path / "site", *(f"{name}/{file}" for name in names for file in ("a.JPG", "more/b.png")))
    dataset = open_dataset(site)
    assert dataset.name == "site (split 0)"
    assert f"{len(dataset.query)} of its 20 people are held out" in caplog.text
    assert get_people(dataset.train) == set(names) - get_people(dataset.gallery)
    assert (len(open_dataset(f"{site}:train").train), open_dataset(f"{site}:train").query) == (40, [])
    assert (open_dataset(f"{site}:test").train, len(open_dataset(f"{site}:test").query)) == ([], 20)
    with pytest.raises(ReidkitError, match=r"stray\.jpg: its path names no person"):
        open_dataset(create_files(site, "stray.jpg"))


def test_explicit_parts_with_a_directory_per_person(tmp_path):
    dataset = open_dataset(create_files(tmp_path, "train/a/1.jpg", "test/b/1.jpg", "test/b/2.jpg", "test/c/1.jpg"))
    assert [get_people(part) for part in (dataset.train, dataset.query, dataset.gallery)] == [{"a"}, {"b"}, {"b", "c"}]


@settings(derandomize=True, deadline=None)
@given(st.lists(st.integers(1, 3), max_size=40), st.integers(0, 99))
def test_holdout_partitions_the_people(counts, seed):
    samples = [Sample(Path(f"{p}/{i}"), str(p), 0) for p, count in enumerate(counts) for i in range(count)]
    train, query, gallery = split_holdout(samples, seed)
    assert len(train + gallery) == len(samples)
    assert not get_people(train) & get_people(gallery)
    eligible_count = sum(count > 1 for count in counts)
    assert 2 <= len(query) <= eligible_count // 2 if eligible_count >= 4 else not gallery


def test_a_growing_set_never_tests_on_earlier_training_people():
    samples = [Sample(Path(f"{person}/{i}"), str(person), 0) for person in range(200) for i in range(2)]
    assert not get_people(split_holdout(samples[:80], 0)[0]) & get_people(split_holdout(samples, 0)[2])


@pytest.mark.parametrize(
    ("test", "trained", "requested_split", "expected"),
    [
        ("VIPeR (split 0)", ["Market-1501"], None, None),
        ("Market-1501", ["Market-1501"], None, None),
        ("VIPeR (split 0)", ["Market-1501", "VIPeR (split 3)"], None, 3),
        ("CUHK01:100 (split 0)", ["CUHK01:486 (split 2)"], 2, 2),
        ("CUHK03:labeled (split 0)", ["CUHK03:detected (split 0)"], None, 0),
        ("VIPeR (split 1)", ["VIPeR (split 0)"], 1, "refused"),
        ("VIPeR (split 0)", ["VIPeR (split 0)", "VIPeR (split 1)"], None, "refused"),
        ("CUHK01:486 (split 0)", ["CUHK01:100 (split 0)"], None, "refused"),
        ("CUHK03:detected (split 0)", ["CUHK03-NP:detected"], None, "refused"),
        ("site:test", ["site (split 0)"], None, "refused"),
        ("site (split 0)", ["site:train"], None, "refused"),
    ],
)
def test_only_unseen_people_are_tested(test, trained, requested_split, expected):
    assert str(DatasetName.parse(test)) == test
    if expected == "refused":
        with pytest.raises(UsageError, match="holds test people"):
            select_unseen_split(test, trained, requested_split)
    else:
        assert select_unseen_split(test, trained, requested_split) == expected


def test_list_images_skips_metadata_files_and_symlink_loops(tmp_path):
    create_files(tmp_path, "b/2.jpg", "a/x/1.png", "a/notes.txt", ".hidden/3.jpg", "__MACOSX/4.jpg")
    (tmp_path / "b/loop").symlink_to(tmp_path)
    assert list_images(tmp_path) == [tmp_path / "a/x/1.png", tmp_path / "b/2.jpg"]


def test_images_keep_their_order_and_a_broken_one_is_named(tmp_path):
    paths = [tmp_path / f"{index}.png" for index in range(70)]
    for index, path in enumerate(paths):
        Image.new("RGB", (3 + index, 9), (index, 0, 255)).save(path)
    assert load_images(paths, 8, 4)[:, 7, 3].tolist() == [[index, 0, 255] for index in range(70)]
    paths[66].write_bytes(b"broken")
    with pytest.raises(ReidkitError, match=r"66\.png"):
        load_images(paths, 8, 4)


def test_yolo_labels(tmp_path):
    create_files(tmp_path, "images/val/a.b.jpg", "images/val/empty.jpg", "images/train/c.jpg", "labels/val/a.b.txt")
    label = tmp_path / "labels/val/a.b.txt"
    label.write_bytes(b"\xef\xbb\xbf0 0.5 0.25 0.5 0.5\r\n\r\n2 0.5 0.5 1 1\r\n")
    assert [s.boxes.tolist() for s in open_boxes(tmp_path / "images/val")] == [[[0.25, 0, 0.75, 0.5]], []]
    assert len(open_boxes(tmp_path)) == 3
    label.write_text("0 120 80 30 60\n")
    with pytest.raises(ReidkitError, match=r"a\.b\.txt, line 1"):
        open_boxes(tmp_path)


def test_scoring_imports_nothing_heavy():
    code = "import sys, reidkit.api.evaluate; print({'av', 'scipy', 'torch', 'h5py'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"
