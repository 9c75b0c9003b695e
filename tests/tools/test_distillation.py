"""The distillation recipe, on synthetic crops and with miniature networks."""

import copy
import json

import numpy as np
import pytest
import torch
from onnx import helper, numpy_helper
from safetensors.torch import save_file
from torch import nn
from training.toy_data import draw_person, make_background

from reidkit.networks.embedder import EmbedderNetwork, EmbedderSpec
from reidkit.networks.saved import load_network, save_network
from reidkit.runtime.card import ModelCard
from tools.distillation import cpu, student
from tools.distillation.__main__ import main
from tools.distillation.archive import Record, read_archive, write_archive
from tools.distillation.averaging import copy_weights, select_interpolation
from tools.distillation.data import TrainingData
from tools.distillation.intel import read_constants
from tools.distillation.masks import estimate_masks
from tools.distillation.models import reduce_resolution
from tools.distillation.optimizer import RelativeMuon, orthogonalize_matrices
from tools.distillation.pack import encode_crop
from tools.distillation.synthesis import change_scenes, synthesize_identities
from tools.distillation.teacher import Targets

SPEC = EmbedderSpec(backbone="test_resnet", stripes=4)
CONFIG = student.StudentConfig(batch_size=32, learning_rate=0.01, weight_decay=0.03, fractions=(1.0,))
HIDDEN_SIZE = 16


@pytest.fixture(scope="module")
def records():
    random = np.random.default_rng(0)
    outfits = random.integers(256, size=(8, 2, 3))
    views = [("train", 0)] * 4 + [("unlabeled", 0), ("validation", 1), ("validation", 2), ("query", 1), ("gallery", 2)]
    return [Record("photos", "background", "", 0, encode_crop(make_background(random)))] + [
        Record("test" if role in ("query", "gallery") else "toy", role, str(person), camera, encode_crop(image))
        for person, outfit in enumerate(outfits)
        for role, camera in views
        for image in [draw_person(random, *outfit)]
    ]


@pytest.fixture(scope="module")
def data(records):
    return TrainingData(records, torch.device("cpu"))


def write_siglip(directory):
    """Write a random one-block vision tower, with the keys of Hugging Face's checkpoint."""
    size, layer = HIDDEN_SIZE, "encoder.layers.0"
    shapes = {"embeddings.patch_embedding": (size, 3, 16, 16), "head.attention.out_proj": (size, size)}
    shapes |= {f"{layer}.self_attn.{name}_proj": (size, size) for name in ("q", "k", "v", "out")}
    shapes |= dict.fromkeys(
        [f"{layer}.layer_norm1", f"{layer}.layer_norm2", "post_layernorm", "head.layernorm"], (size,)
    )
    for parent in (layer, "head"):
        shapes |= {f"{parent}.mlp.fc1": (4 * size, size), f"{parent}.mlp.fc2": (size, 4 * size)}
    shapes = {f"{key}.weight": shape for key, shape in shapes.items()} | {
        f"{key}.bias": shape[:1] for key, shape in shapes.items()
    }
    shapes |= {"head.attention.in_proj_weight": (3 * size, size), "head.attention.in_proj_bias": (3 * size,)}
    shapes |= {"embeddings.position_embedding.weight": (196, size), "head.probe": (1, 1, size)}
    directory.mkdir()
    save_file(
        {f"vision_model.{key}": 0.3 * torch.randn(shape) for key, shape in shapes.items()},
        directory / "model.safetensors",
    )
    config = {"hidden_size": size, "num_hidden_layers": 1, "num_attention_heads": 2}
    (directory / "config.json").write_text(json.dumps({"vision_config": config}))


def test_a_run_writes_both_students_even_with_no_time(records, tmp_path):
    torch.manual_seed(0)
    write_archive(tmp_path / "crops.npz", records)
    assert read_archive(tmp_path / "crops.npz") == records
    write_siglip(tmp_path / "siglip")
    save_network(tmp_path / "initial", EmbedderNetwork(SPEC), ModelCard("embedder", "initial", 128, 64))
    options = {"siglip": "siglip", "intel": "initial", "small": "initial", "out": "out", "siglip-checkpoint": "tuned"}
    arguments = [f"--{name}={tmp_path / value}" for name, value in options.items()]
    main([str(tmp_path / "crops.npz"), *arguments, "--seconds=0", "--batch-size=32", "--synthetic-count=32", "--smoke"])
    for name in ("large", "small"):
        network, card = load_network(tmp_path / "out" / name)
        assert card.data == ["photos", "toy"] and "SigLIP" in card.terms
        assert (card.recipe["step_count"], card.recipe["synthetic_count"]) == (1, 32)
        torch.testing.assert_close(network(255 * torch.rand(2, 128, 64, 3)).norm(dim=1), torch.ones(2))
    assert (tmp_path / "tuned").is_file()


def test_the_cpu_recipe_reuses_its_targets_only_for_the_same_crop_count(records, tmp_path):
    write_archive(tmp_path / "crops.npz", records)
    save_network(tmp_path / "intel", EmbedderNetwork(SPEC), ModelCard("embedder", "initial", 128, 64))
    arguments = [str(tmp_path / "crops.npz"), f"--intel={tmp_path / 'intel'}", f"--out={tmp_path}", "--seconds=0"]
    cpu.main(arguments)
    network, card = load_network(tmp_path / "large")
    assert card.recipe["step_count"] == 1 and "SigLIP" not in card.terms
    torch.testing.assert_close(network(255 * torch.rand(2, 128, 64, 3)).norm(dim=1), torch.ones(2))
    write_archive(tmp_path / "crops.npz", [*records, records[1]])
    with pytest.raises(ValueError, match="has 40 vectors, but the archive has 41 crops"):
        cpu.main(arguments)


def test_reducing_the_resolution_keeps_the_weights_and_resamples_the_grid():
    network = EmbedderNetwork(EmbedderSpec(backbone="osnet", stripes=4))
    reduced_network = reduce_resolution(network)
    assert reduced_network.backbone.shape == (512, 12, 6)
    assert torch.equal(reduced_network.head.project.weight, network.head.project.weight)


def test_a_step_never_reads_a_tensor_on_the_host(data):
    """CUDA graph capture requires this. Meta tensors have no values, so reading one raises."""
    meta_data = copy.copy(data)
    vars(meta_data).update({key: value.to("meta") for key, value in vars(data).items() if torch.is_tensor(value)})
    meta_data.device = torch.device("meta")
    network, vectors = EmbedderNetwork(SPEC).to("meta"), torch.empty(len(data.crops), 256, device="meta")
    targets = Targets(vectors, meta_data.crops, vectors)
    trainer = student.StudentTrainer(network, network.compute_features, CONFIG, meta_data, targets)
    trainer.run_step()
    assert trainer.mean_losses.is_meta


def test_identity_batches_hold_four_distinct_crops_of_distinct_people(data):
    torch.manual_seed(0)
    rows = data.sample_identity_rows(16)
    labels = data.labels[rows].view(4, 4)
    assert len(rows.unique()) == 16
    assert (labels == labels[:, :1]).all() and len(labels.unique()) == 4


def test_masks_keep_thin_legs_and_drop_the_background():
    pixels = torch.full((1, 3, 128, 64), 0.7)
    pixels[..., 10:70, 18:46] = pixels[..., 70:, 18:26] = pixels[..., 70:, 38:46] = 0.1
    mask = estimate_masks(pixels)[0, 0]
    assert mask[15:65, 22:42].min() > 0.9 and mask[75:, 21:23].min() > 0.9
    assert mask[:, :10].max() < 0.1


def test_scene_changes_preserve_the_foreground(data):
    torch.manual_seed(0)
    crops = synthesize_identities(data, 16)
    differences = (change_scenes(crops, data.backgrounds, 1.0) - crops[..., :3]).abs().amax(3)
    assert differences[crops[..., 3] == 255].max() < 0.01
    assert differences[crops[..., 3] == 0].mean() > 20


@pytest.mark.parametrize("shape", [(2, 16, 48), (2, 48, 16)])
def test_orthogonalized_matrices_have_similar_singular_values(shape):
    torch.manual_seed(0)
    singular_values = torch.linalg.svdvals(orthogonalize_matrices(torch.randn(shape))) / 48**0.5
    assert singular_values.min() > 0.6 and singular_values.max() < 1.25


@pytest.mark.parametrize("scale", [1e-2, 1e2])
def test_the_optimizer_converges_at_any_weight_scale_and_skips_nan(scale):
    torch.manual_seed(0)
    parameters = [nn.Parameter(scale * torch.randn(shape)) for shape in ((16, 32, 1, 1), (16, 1, 3, 3))]
    targets = [scale * torch.randn_like(parameter) for parameter in parameters]
    optimizer = RelativeMuon(parameters, weight_decay=0)
    optimizer.step(torch.full_like(parameter, torch.nan) for parameter in parameters)
    for step_index in range(150):
        optimizer.learning_rate.fill_(0.05 * (1 - step_index / 150))
        optimizer.step(parameter - target for parameter, target in zip(parameters, targets, strict=True))
    for parameter, target in zip(parameters, targets, strict=True):
        assert (parameter - target).norm() < 0.1 * target.norm()


def test_the_best_interpolation_is_applied():
    layer = nn.Linear(1, 1, bias=False)
    nn.init.zeros_(layer.weight)
    initial_weights = copy_weights(layer)
    nn.init.ones_(layer.weight)
    assert (
        select_interpolation(layer, initial_weights, (1.0, 0.5, 0.25), lambda: -abs(layer.weight.item() - 0.6)) == 0.5
    )
    assert layer.weight.item() == 0.5


def test_constants_are_read_branch_by_branch():
    nodes = [("Mul", ["x", "c0"], "a"), ("Mul", ["x", "c2"], "b"), ("Add", ["a", "c1"], "c"), ("Add", ["c", "b"], "y")]
    constants = [numpy_helper.from_array(np.float32(index), f"c{index}") for index in range(3)]
    nodes = [helper.make_node(operator, inputs, [output]) for operator, inputs, output in nodes]
    graph = helper.make_graph(nodes, "graph", [], [helper.make_empty_tensor_value_info("y")], constants)
    assert [constant.item() for constant in read_constants(graph)] == [0, 1, 2]
