import pytest

from reidkit.datasets.boxes import is_box_dataset, open_boxes
from reidkit.errors import UsageError

LABELS = "0 0.25 0.25 0.5 0.5\n1 0.75 0.75 0.5 0.5\n2 0.5 0.5 1 1\n"
CLASS_BOXES = [[0, 0, 0.5, 0.5], [0.5, 0.5, 1, 1], [0, 0, 1, 1]]


def create_dataset(directory, config, pattern="{kind}/{split}", config_name="data.yaml"):
    for split in ("train", "val"):
        for kind, suffix in (("images", "jpg"), ("labels", "txt")):
            (parent := directory / pattern.format(kind=kind, split=split)).mkdir(parents=True)
            (parent / f"{split}.{suffix}").write_text(LABELS)
    (directory / config_name).write_text(config)
    return directory


@pytest.mark.parametrize(
    ("config_name", "config", "expected_classes"),
    [
        ("data.yaml", "names: [bicycle, Person, car]", [1]),
        ("dataset.yaml", "names:\n  2: pedestrian\n  0: car\n  1: people", [1, 2]),
        ("data.yaml", "names: ['worker']", [0]),
        ("data.yaml", "nc: 3", [0]),
        ("classes.txt", "car\r\nbus\r\nperson\r\n", [2]),
    ],
)
@pytest.mark.parametrize("part", ["", "images", "images/val"])
def test_class_names_select_the_people(tmp_path, part, config_name, config, expected_classes):
    samples = open_boxes(create_dataset(tmp_path, config, config_name=config_name) / part)
    assert samples[-1].boxes.tolist() == [CLASS_BOXES[index] for index in expected_classes]


@pytest.mark.parametrize(
    ("pattern", "config"),
    [
        ("{kind}/{split}", "path: ../datasets/site\ntrain: images/train\nval: [images/val]\ntest:"),
        ("{kind}/{split}", "train: D:\\site\\images\\train\ntest: /content/site/images/val"),
        ("{kind}/{split}", "train: train.txt\nval: images/val"),
        ("{split}/{kind}", "train: ../train/images\nval: ../val/images"),
    ],
)
@pytest.mark.parametrize("name", ["", "data.yaml"])
def test_stated_splits_are_kept_apart(tmp_path, name, pattern, config):
    path = create_dataset(tmp_path, f"{config}\nnames: [car, person]", pattern) / name
    (tmp_path / "train.txt").write_text("./images/train/train.jpg\n\n")
    assert is_box_dataset(path)
    for split, expected in (("train", ["train"]), ("val", ["val"]), (None, ["train", "val"])):
        samples = open_boxes(path, split)
        assert [(s.path.stem, s.boxes.tolist()) for s in samples] == [(stem, [CLASS_BOXES[1]]) for stem in expected]


def test_part_of_a_set_overrides_the_split_and_keeps_the_classes(tmp_path):
    create_dataset(tmp_path, "train: train/images\nval: val/images\nnames: [car, person]", "{split}/{kind}")
    (sample,) = open_boxes(tmp_path / "train", "val")
    assert (sample.path.stem, sample.boxes.tolist()) == ("train", [CLASS_BOXES[1]])


@pytest.mark.parametrize(
    ("config", "message"),
    [
        ("names: [helmet, vest]", "no class is called 'person' .got 'helmet', 'vest'"),
        ("names: coco.names", "'names' must be a list"),
        ("train: missing\nnames: [person]", "'missing' is not an existing directory"),
    ],
)
def test_invalid_config_is_rejected(tmp_path, config, message):
    with pytest.raises(UsageError, match=rf"data\.yaml: {message}"):
        open_boxes(create_dataset(tmp_path, config))
