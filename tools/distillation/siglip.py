"""SigLIP 2's vision tower, and its fine-tuning on the labelled identities."""

import json
import logging
from pathlib import Path

import torch
from safetensors.torch import load_file
from timm.layers import resample_abs_pos_embed
from timm.models.vision_transformer import VisionTransformer
from timm.optim import param_groups_layer_decay
from torch import Tensor, nn
from torch.nn.functional import interpolate, normalize

from reidkit.training import losses
from reidkit.training.augment import augment_crops
from reidkit.training.recipe import Augment
from tools.distillation.data import TrainingData
from tools.distillation.devices import compute_features, enable_autocast
from tools.distillation.schedule import compute_rate_factor, iterate_progress
from tools.distillation.synthesis import change_scenes

log = logging.getLogger(__name__)

INPUT_SIZE, PATCH_SIZE = (256, 128), 16
LEARNING_RATE, LAYER_DECAY, CLASSIFIER_LEARNING_RATE, WARMUP_STEP_COUNT = 8e-5, 0.87, 1e-3, 80
AUGMENT = Augment(shift=0.05, zoom=0.08, erase=0.3, background=0.3, camera=0.8, grey=0.03, partial=0.05)
SCENE_CHANGE_PROBABILITY = 0.3

TIMM_KEYS = {
    "vision_model.": "",
    "embeddings.patch_embedding": "patch_embed.proj",
    "embeddings.position_embedding.weight": "pos_embed",
    "encoder.layers": "blocks",
    "post_layernorm": "norm",
    "layer_norm": "norm",
    "self_attn": "attn",
    "out_proj": "proj",
    "head.probe": "attn_pool.latent",
    "head.layernorm": "attn_pool.norm",
    "head.attention": "attn_pool",
    "head.mlp": "attn_pool.mlp",
}


class SiglipTower(nn.Module):
    """`directory` holds config.json and model.safetensors in the Hugging Face layout."""

    def __init__(self, directory: Path) -> None:
        super().__init__()
        config = json.loads((directory / "config.json").read_bytes())["vision_config"]
        self.model = VisionTransformer(
            INPUT_SIZE,
            PATCH_SIZE,
            num_classes=0,
            global_pool="map",
            embed_dim=config.get("hidden_size", 768),
            depth=config.get("num_hidden_layers", 12),
            num_heads=config.get("num_attention_heads", 12),
            class_token=False,
            drop_path_rate=0.1,
            act_layer="gelu_tanh",
            weight_init="skip",
        )
        self.model.load_state_dict(convert_weights(load_file(directory / "model.safetensors")))

    def forward(self, images: Tensor) -> Tensor:
        return self.model(interpolate(images.permute(0, 3, 1, 2) / 127.5 - 1, INPUT_SIZE, mode="bilinear"))


def convert_weights(checkpoint: dict[str, Tensor]) -> dict[str, Tensor]:
    """Return the vision tower's weights under timm's keys, with position embeddings for INPUT_SIZE."""
    weights = {}
    for key, tensor in checkpoint.items():
        if key.startswith("vision_model."):
            for old_name, new_name in TIMM_KEYS.items():
                key = key.replace(old_name, new_name)
            weights[key] = tensor.float()
    for key in [key for key in weights if "q_proj" in key]:
        parts = [weights.pop(key.replace("q_proj", name)) for name in ("q_proj", "k_proj", "v_proj")]
        weights[key.replace("q_proj", "qkv")] = torch.cat(parts)
    for kind in ("weight", "bias"):
        query, *key_and_value = weights.pop(f"attn_pool.in_proj_{kind}").chunk(3)
        weights |= {f"attn_pool.q.{kind}": query, f"attn_pool.kv.{kind}": torch.cat(key_and_value)}
    grid_size = [side // PATCH_SIZE for side in INPUT_SIZE]
    weights["pos_embed"] = resample_abs_pos_embed(weights["pos_embed"][None], grid_size, num_prefix_tokens=0)
    return weights


def compute_identity_loss(features: Tensor, class_vectors: Tensor, labels: Tensor) -> Tensor:
    """Cosine softmax over the unit vectors `class_vectors`, plus the batch-hard triplet loss."""
    vectors = normalize(features)
    softmax_loss = losses.compute_identification_loss(
        16 * vectors @ class_vectors.T, labels, torch.ones_like(labels), 0.1
    )
    return softmax_loss + losses.compute_hardest_triplet_loss(vectors, *losses.compute_pair_masks(labels), 0.3)


def fine_tune_tower(tower: SiglipTower, data: TrainingData, batch_size: int, deadline: float) -> None:
    features = compute_features(tower.eval(), data.crops[: len(data.labels)])
    classifier = nn.Parameter(data.compute_centroids((features - features.mean(0)) / features.std(0)))
    neck = nn.BatchNorm1d(features.shape[1], affine=False, device=data.device)
    tower.model.patch_embed.requires_grad_(False)
    groups = param_groups_layer_decay(tower.model, 0.05, ["pos_embed"], layer_decay=LAYER_DECAY)
    groups.append({"params": [classifier], "weight_decay": 0, "lr_scale": CLASSIFIER_LEARNING_RATE / LEARNING_RATE})
    optimizer = torch.optim.AdamW(groups, fused=True)
    tower.train()
    for step_index, progress in enumerate(iterate_progress(deadline)):
        rate = LEARNING_RATE * compute_rate_factor(step_index, progress, WARMUP_STEP_COUNT)
        for group in optimizer.param_groups:
            group["lr"] = rate * group["lr_scale"]
        rows = data.sample_identity_rows(batch_size)
        images = augment_crops(change_scenes(data.crops[rows], data.backgrounds, SCENE_CHANGE_PROBABILITY), AUGMENT)
        with enable_autocast(data.device):
            features = tower(images)
        loss = compute_identity_loss(neck(features.float()), normalize(classifier), data.labels[rows])
        loss.backward()
        nn.utils.clip_grad_norm_(tower.parameters(), 5)
        optimizer.step()
        optimizer.zero_grad()
        if step_index % 400 == 0:
            log.info("SigLIP step %d: loss %.3f", step_index, loss.item())
    log.info("SigLIP step %d, the last: loss %.3f", step_index, loss.item())
    tower.eval()
