from pathlib import Path

import pytest

from reidkit.datasets.layouts import open_dataset
from reidkit.errors import ReidkitError, UsageError

PEOPLE = [f"{index:04}" for index in range(1, 9)]


def create_images(directory, pattern, cameras):
    for person in PEOPLE:
        for camera in cameras:
            path = directory / pattern.format(person=person, camera=camera)
            path.parent.mkdir(parents=True, exist_ok=True)
            path.touch()
    return directory


@pytest.mark.parametrize("pattern", ["{camera}/{person}/1.jpg", "{person}/{camera}/1.jpg", "{camera}/{person}/t/1.jpg"])
@pytest.mark.parametrize(
    "cameras",
    [("cam01", "cam02", "cam03"), ("Camera 1", "Camera 2"), ("c1", "c2"), ("cam_a", "cam_b"), ("cam-door", "cam-yard")],
)
def test_camera_directories_give_cameras_and_never_people(tmp_path, pattern, cameras):
    gallery = open_dataset(f"{create_images(tmp_path, pattern, cameras)}:test").gallery
    assert sorted({sample.person for sample in gallery}) == PEOPLE
    directory_names = {(set(sample.path.parts) & set(cameras)).pop(): sample.camera for sample in gallery}
    assert len(set(directory_names.values())) == len({sample.camera for sample in gallery}) == len(cameras)


def test_camera_numbers_agree_across_stated_parts(tmp_path):
    create_images(tmp_path / "query", "{camera}/{person}/1.jpg", ["cam_yard"])
    dataset = open_dataset(
        create_images(tmp_path / "gallery", "{camera}/{person}/1.jpg", ["cam_door", "cam_yard"]).parent
    )
    assert {sample.person for sample in dataset.query} == set(PEOPLE)
    matching_paths = [sample.path for sample in dataset.gallery if sample.camera == dataset.query[0].camera]
    assert {path.parts[-3] for path in matching_paths} == {"cam_yard"}


def test_file_names_give_the_people_in_camera_directories(tmp_path):
    gallery = open_dataset(f"{create_images(tmp_path, 'cam{camera}/{person}_c9_1.jpg', (1, 2))}:test").gallery
    assert [(sample.camera, sample.person) for sample in gallery] == [(c, person) for c in (1, 2) for person in PEOPLE]
    with pytest.raises(ReidkitError, match="names no person"):
        open_dataset(create_images(tmp_path, "cam{camera}/frame{person}.jpg", (1, 2)))


def test_directories_that_may_be_cameras_are_refused(tmp_path):
    with pytest.raises(UsageError, match=r"cameras or people.*cam_NAME"):
        open_dataset(create_images(tmp_path, "{camera}/{person}/1.jpg", ("door", "yard")))


@pytest.mark.parametrize(
    "pattern", ["{person}/{camera}/1.jpg", "c{person}/{camera}.jpg", "{person}/{person}{camera}/1.jpg"]
)
def test_other_subdirectories_belong_to_their_person(tmp_path, pattern):
    gallery = open_dataset(f"{create_images(tmp_path, pattern, ('front', 'back'))}:test").gallery
    assert all(sample.path.is_relative_to(Path(tmp_path, sample.person)) and not sample.camera for sample in gallery)
