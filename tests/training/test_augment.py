import pytest
import torch

from reidkit.training.augment import augment_crops, augment_scenes
from reidkit.training.recipe import Augment

STRONG_AUGMENT = Augment(shift=0.1, zoom=0.1, erase=1, background=1, camera=1)


@pytest.mark.parametrize("augment", [augment_scenes, lambda images: augment_crops(images, STRONG_AUGMENT)])
@pytest.mark.parametrize("batch_size", [1, 2, 9])
def test_every_image_changes_within_range_and_the_input_is_not_modified(augment, batch_size):
    torch.manual_seed(batch_size)
    images = torch.randint(256, (batch_size, 32, 16, 3)).float()
    original = images.clone()
    augmented = augment(images)
    assert torch.equal(images, original) and augmented.shape == images.shape
    assert augmented.min() >= 0 and augmented.max() <= 255
    assert ((augmented - images).abs().mean((1, 2, 3)) > 1).all()


def test_some_scenes_are_blurred_and_most_are_not():
    torch.manual_seed(0)
    stripes = torch.tensor([60.0, 160.0]).repeat(8).view(1, 1, 16, 1).expand(400, 16, 16, 3)
    augmented = augment_scenes(stripes)
    dark, light = augmented[:, :, ::2].mean((1, 2, 3)), augmented[:, :, 1::2].mean((1, 2, 3))
    assert 0.15 < (light / dark < 1.75).float().mean() < 0.25


def test_gray_and_partial_views():
    torch.manual_seed(0)
    images = torch.tensor([200.0, 40, 40]).expand(200, 32, 16, 3)
    gray = augment_crops(images, Augment(grey=1))
    assert torch.allclose(gray[..., 0], gray[..., 2]) and 55 < gray.min() < gray.max() < 140
    padded = (augment_crops(images, Augment(partial=1)).round() == 114).all(3).all(2)
    assert (padded[:, 0] ^ padded[:, -1]).all() and padded[:, -1].float().mean() > 0.8
    assert padded.float().mean(1).min() > 0.05 and padded.float().mean(1).max() < 0.8
