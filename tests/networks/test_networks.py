import pytest
import timm
import torch
from safetensors.torch import save_file

from reidkit.errors import ReidkitError, UsageError
from reidkit.networks.detector import DetectorNetwork, DetectorSpec
from reidkit.networks.embedder import EmbedderNetwork, EmbedderSpec
from reidkit.networks.saved import WEIGHTS_FILE, load_network, save_network
from reidkit.runtime.card import ModelCard

IMAGES = torch.randint(256, (3, 64, 32, 3), dtype=torch.uint8, generator=torch.Generator().manual_seed(0))


def make_spec(**overrides):
    return EmbedderSpec(**{"backbone": "test_resnet", "height": 64, "width": 32, "dimensions": 16} | overrides)


@pytest.mark.parametrize("head", ["stripes", "own", "can", "fc"])
@pytest.mark.parametrize("backbone", ["test_resnet", "test_vit", "mobilenetv3_small_050"])
def test_every_parameter_gets_a_gradient(backbone, head):
    network = EmbedderNetwork(make_spec(backbone=backbone, head=head))
    vectors = network(IMAGES)
    vectors[0].sum().backward()
    assert vectors.shape == (3, network.dimensions)
    torch.testing.assert_close(vectors.norm(dim=1), torch.ones(3))
    assert [name for name, parameter in network.named_parameters() if parameter.grad is None] == []


def test_last_stride_doubles_the_feature_map():
    assert EmbedderNetwork(make_spec(backbone="resnet18")).backbone.shape == (512, 2, 1)
    assert EmbedderNetwork(make_spec(backbone="resnet18", last_stride=1)).backbone.shape == (512, 4, 2)


def test_the_border_outside_the_crop_does_not_affect_the_output():
    network = EmbedderNetwork(make_spec(height=40, width=40, crop=32)).eval()
    images = torch.full((2, 40, 40, 3), 255, dtype=torch.uint8)
    images[1] = 0
    images[:, 4:36, 4:36] = IMAGES[0, :32]
    torch.testing.assert_close(*network(images))


def test_missing_imagenet_weights_are_an_error(monkeypatch):
    def raise_network_error(*_, **__):
        raise OSError("no network")

    monkeypatch.setattr(timm, "create_model", raise_network_error)
    with pytest.raises(ReidkitError, match=r"ImageNet weights of test_resnet \(no network\)"):
        EmbedderNetwork(make_spec(), pretrained=True)


def test_unknown_backbone_is_refused():
    with pytest.raises(UsageError, match="not alexnet, osnet, osnet_192 or a timm model"):
        EmbedderNetwork(make_spec(backbone="resnet-fifty"))


def test_a_saved_network_loads_unchanged(tmp_path):
    network, card = DetectorNetwork(DetectorSpec(height=64, width=32)).eval(), ModelCard("detector", "d", 64, 32)
    save_network(tmp_path, network, card)
    loaded, loaded_card = load_network(tmp_path)
    assert loaded_card == card
    torch.testing.assert_close(loaded(IMAGES), network(IMAGES))


def test_foreign_and_newer_weights_are_refused(tmp_path):
    torch.save({"weight": torch.ones(1)}, tmp_path / WEIGHTS_FILE)
    with pytest.raises(ReidkitError, match="damaged"):
        load_network(tmp_path)
    save_file({"weight": torch.ones(1)}, tmp_path / WEIGHTS_FILE, {"format": "99"})
    with pytest.raises(ReidkitError, match="upgrade reidkit"):
        load_network(tmp_path)


def test_osnet_upsamples_its_input_and_has_no_imagenet_weights():
    spec = EmbedderSpec(backbone="osnet", stripes=4)
    network = EmbedderNetwork(spec).eval()
    assert network.backbone.shape == (512, 16, 8)
    assert network(torch.zeros(1, 128, 64, 3)).shape == (1, 256)
    with pytest.raises(UsageError, match="has no ImageNet weights"):
        EmbedderNetwork(spec, pretrained=True)
    with pytest.raises(UsageError, match="does not run at 64x32"):
        EmbedderNetwork(make_spec(backbone="osnet"))
