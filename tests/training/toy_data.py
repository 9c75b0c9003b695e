"""Small synthetic data sets, and settings that train on them in seconds."""

import numpy as np
from PIL import Image

TINY_SETTINGS = {
    "pretrained": False,
    "device": "cpu",
    "network.backbone": "test_resnet",
    "network.height": 64,
    "network.width": 32,
    "batch": 8,
    "epochs": 2,
    "validation": 0.25,
    "validations": 2,
}


def make_background(random, side=128):
    return random.integers(110, 140, (side, side, 3)).astype(np.uint8)


def draw_person(random, top, bottom):
    """Return a 64x32 image of a person, with the colours `top` and `bottom`."""
    image = np.full((64, 32, 3), 20.0)
    image[10:36, 2:-2], image[36:62, 2:-2] = top, bottom
    return (image + random.normal(0, 6, image.shape)).clip(0, 255).astype(np.uint8)


def write_people(directory, person_count=12, image_count=4, seed=0):
    random = np.random.default_rng(seed)
    for person in range(person_count):
        top, bottom = random.integers(0, 256, (2, 3))
        (directory / f"person-{person:02}").mkdir(parents=True)
        for index in range(image_count):
            Image.fromarray(draw_person(random, top, bottom)).save(directory / f"person-{person:02}" / f"{index}.png")
    return directory


def write_scenes(directory, scene_count=48, seed=0):
    random = np.random.default_rng(seed)
    for subdirectory in ("images", "labels"):
        (directory / subdirectory).mkdir(parents=True)
    for index in range(scene_count):
        image, left, top = make_background(random), random.integers(0, 96), random.integers(0, 64)
        if index % 6:
            image[top : top + 64, left : left + 32] = draw_person(random, *random.integers(0, 256, (2, 3)))
        label = f"0 {(left + 16) / 128} {(top + 32) / 128} 0.25 0.5\n" if index % 6 else ""
        Image.fromarray(image).save(directory / "images" / f"{index}.png")
        (directory / "labels" / f"{index}.txt").write_text(label)
    return directory
