"""Visualisation of CAN's attention, like the paper's figure 7."""

from pathlib import Path

import cv2
import numpy as np
import torch

from reidkit.evaluation.sheets import write_contact_sheet
from reidkit.networks.can import AttentionLstm
from reidkit.networks.embedder import EmbedderNetwork


def draw_glimpses(path: Path, network: EmbedderNetwork, images: np.ndarray) -> None:
    """Write one row per crop: the crop, and then each glimpse, with brightness in proportion to the attention."""
    assert isinstance(network.head, AttentionLstm)
    with torch.no_grad():
        feature_map = network.backbone(torch.tensor(images))
        attention_maps = (
            torch.stack(network.head.compute_glimpses(feature_map)[1], 1).unflatten(2, feature_map.shape[2:]).numpy()
        )
    rows = []
    for image, glimpses in zip(images, attention_maps, strict=True):
        visible_image = image[network.backbone.window]
        heatmaps = [cv2.resize(glimpse / glimpse.max(), visible_image.shape[1::-1])[..., None] for glimpse in glimpses]
        rows.append(
            [visible_image, *((visible_image * (0.15 + 0.85 * heatmap)).astype(np.uint8) for heatmap in heatmaps)]
        )
    write_contact_sheet(
        path, rows, [["", *(f"glimpse {index + 1}" for index in range(attention_maps.shape[1]))]] * len(rows)
    )
