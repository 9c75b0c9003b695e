"""Train the bundled crop inspector, and write it as an ONNX file.

    python tools/inspector.py --people MARKET --people CUHK03 --boxes PHOTOS --out reidkit/assets/inspector.onnx

Extents are learned from full bodies truncated at random heights. The negatives come from the photos: background
regions, the bundled detector's false positives, and synthetic shadows. Only training splits are read.
"""

import argparse
import math
from pathlib import Path

import cv2
import numpy as np
import timm
import torch
from torch import nn

from reidkit.datasets.boxes import open_boxes
from reidkit.datasets.layouts import open_dataset
from reidkit.exporting.from_torch import to_graph
from reidkit.exporting.graph import serialize_with_card
from reidkit.exporting.precision import convert_weights_to_fp16
from reidkit.media.frame import Frame
from reidkit.media.photo import limit_height, read_photo, resize_image
from reidkit.networks.backbone import InputNormalization, use_relu
from reidkit.runtime.card import ModelCard
from reidkit.runtime.models import open_model
from reidkit.tracking.boxes import compute_coverage, compute_sizes, crop_box
from reidkit.tracking.detector import TiledDetector
from reidkit.tracking.inspector import letterbox_crops
from reidkit.training.processes import keep_freed_memory

HEIGHT, WIDTH, BATCH_SIZE = 80, 48, 128
TERMS = (
    "Research use only. Trained on Market-1501 (Zheng et al., ICCV 2015), CUHK03 (Li et al., CVPR 2014), and photos "
    "from COCO (Lin et al., 2014; labels CC BY 4.0) and Pascal VOC (Everingham et al.), under Flickr terms. "
    "Starts from timm's ImageNet weights."
)


class Inspector(nn.Module):
    """The first stages of MobileNetV3-Small."""

    def __init__(self):
        super().__init__()
        backbone = timm.create_model("mobilenetv3_small_100.lamb_in1k", pretrained=True)
        self.layers = nn.Sequential(
            InputNormalization(backbone.pretrained_cfg), backbone.conv_stem, backbone.bn1, backbone.blocks[:4]
        )
        use_relu(self.layers)
        cell_count = math.ceil(HEIGHT / 16) * math.ceil(WIDTH / 16)
        self.head = nn.Sequential(nn.Flatten(), nn.Linear(48 * cell_count, 96), nn.ReLU(), nn.Linear(96, 3))

    def compute_logits(self, images):
        return self.head(self.layers(images))

    def forward(self, images):
        logits = self.compute_logits(images)
        return torch.cat([logits[:, :2].clamp(0, 1), logits[:, 2:].sigmoid()], 1)


def collect_crops(directory, random):
    """Crops of full bodies, other bodies, false positives and backgrounds."""
    detector, (full_bodies, other_bodies, false_positives, backgrounds) = open_model(None, "detector"), ([], [], [], [])
    for scene in open_boxes(directory):
        photo = read_photo(scene.path)
        size = np.array(photo.shape[1::-1])
        people = scene.boxes.reshape(-1, 4) * np.tile(size, 2)
        for box, (width, height) in zip(people, compute_sizes(people), strict=True):
            if height >= 40 and width >= 8 and 0.7 < height / width < 4.5:
                is_upright = height >= 64 and height > 2.5 * width and box[1] > 2 and box[3] < size[1] - 3
                (full_bodies if is_upright else other_bodies).append(limit_height(crop_box(photo, box), 160).copy())
        heights = random.uniform(0.15, 0.9, (2, 1)) * size.min()
        sides = heights * np.hstack([random.uniform(0.3, 0.9, (2, 1)), np.ones((2, 1))])
        corners = random.random((2, 2)) * (size - sides)
        detected_boxes = TiledDetector(detector, *size.tolist(), min_score=0.1)(Frame.from_array(photo)).boxes
        for boxes, crops in (
            (detected_boxes[compute_sizes(detected_boxes)[:, 1] >= 24], false_positives),
            (np.hstack([corners, corners + sides]), backgrounds),
        ):
            coverage = np.maximum(compute_coverage(boxes, people), compute_coverage(people, boxes).T).sum(axis=1)
            crops += [limit_height(crop_box(photo, box), 128).copy() for box in boxes[coverage < 0.1]]
    return full_bodies, other_bodies, false_positives, backgrounds


def truncate_person(crop, has_margin, random):
    """A random part of a full body, cropped as tightly as by a detector, and its extent."""
    kind = random.random()
    top = random.uniform(0.1, 0.4) if kind < 0.08 else 0.0
    bottom = random.uniform(top + 0.25, 0.95) if 0.05 < kind < 0.6 else 1.0
    left, right = random.uniform(0, 0.22 if has_margin else 0.06, 2) * (random.random() < 0.8)
    vertical_margins = random.uniform(0, 0.04 * has_margin, 2)
    height, width = crop.shape[:2]
    return (
        crop_box(
            crop,
            [
                left * width,
                max(top, vertical_margins[0]) * height,
                (1 - right) * width,
                min(bottom, 1 - vertical_margins[1]) * height,
            ],
        ),
        top,
        bottom,
    )


def render_shadow(background, random):
    """A blurred, dark silhouette on `background`."""
    background = resize_image(
        cv2.blur(background, (kernel_size := random.integers(1, 40), kernel_size)), 128, 56
    ).astype(np.float32)
    background += (random.uniform(110, 250) - background) * random.uniform(0.3, 1)
    outline, head_x, stride = np.zeros((128, 56), np.float32), int(random.normal(28, 2)), random.integers(3, 16)
    cv2.circle(outline, (head_x, 13), random.integers(7, 11), 1, -1)
    cv2.ellipse(outline, (28, 50), (random.integers(14, 25), 32), 0, 0, 360, 1, -1)
    for side in (-1, 1):
        cv2.line(outline, (28 + 6 * side, 70), (28 + stride * side, 124), 1, random.integers(8, 17))
    outline = cv2.GaussianBlur(outline, (0, 0), random.uniform(1.5, 6))[..., None]
    return (background * (1 - random.uniform(0.1, 0.5) * outline)).astype(np.uint8)[: random.integers(70, 170)]


def augment_crop(crop, random):
    """Random aspect ratio, resolution, exposure, noise and grayscale. High cameras foreshorten people."""
    height_scale = random.uniform(0.55, 0.9) if random.random() < 0.1 else math.exp(random.normal(0, 0.1))
    height = min(random.uniform(20, 110), len(crop))
    crop = resize_image(crop, max(round(height), 4), max(round(height * crop.shape[1] / len(crop) / height_scale), 4))
    crop = crop[:, :: random.choice([-1, 1])].astype(np.float32)
    if random.random() < 0.2:
        crop = crop.mean(axis=2, keepdims=True).repeat(3, 2)
    haze = random.uniform(0, 0.6) * (random.random() < 0.2)
    crop = (crop + haze * (200 - crop)) * np.exp(random.normal(-0.1, 0.3) + random.normal(0, 0.04, 3))
    crop += random.normal(0, random.uniform(0, 8), (*crop.shape[:2], 1))
    return letterbox_crops([crop.clip(0, 255).astype(np.uint8)], HEIGHT, WIDTH)[0]


def sample_batch(sources, random):
    """Images, and rows of top, bottom and whether it is a person. An extent that is not known is NaN."""
    pedestrians, full_bodies, other_bodies, false_positives, backgrounds = sources
    images, labels = [], []
    for kind in random.choice(6, BATCH_SIZE, p=[0.4, 0.2, 0.12, 0.14, 0.09, 0.05]):
        pool = [pedestrians, full_bodies, other_bodies, false_positives, backgrounds, backgrounds][kind]
        crop, top, bottom = pool[random.integers(len(pool))], math.nan, math.nan
        if kind < 2:
            crop, top, bottom = truncate_person(crop, kind == 0, random)
        images.append(augment_crop(render_shadow(crop, random) if kind == 5 else crop, random))
        labels.append((top, bottom, kind < 3))
    return torch.from_numpy(np.stack(images)), torch.tensor(labels, dtype=torch.float32)


def train_network(sources, steps, random):
    network = Inspector().to(memory_format=torch.channels_last)
    optimizer = torch.optim.AdamW(network.parameters(), weight_decay=0.03, fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, 0.003, total_steps=steps, pct_start=0.1)
    for step in range(steps):
        images, labels = sample_batch(sources, random)
        logits, has_extent = network.compute_logits(images), ~labels[:, 0].isnan()
        extent_loss = nn.functional.smooth_l1_loss(logits[has_extent, :2], labels[has_extent, :2], beta=0.03)
        person_loss = nn.functional.binary_cross_entropy_with_logits(logits[:, 2], labels[:, 2])
        optimizer.zero_grad()
        (8 * extent_loss + person_loss).backward()
        optimizer.step()
        schedule.step()
        if step % 200 == 0:
            print(f"step {step}: extent {extent_loss.item():.3f}, person {person_loss.item():.3f}", flush=True)
    return network.eval()


def validate_network(network, sources, random):
    batches = (sample_batch(sources, random) for _ in range(40))
    with torch.no_grad():
        pairs = [(network(images), labels) for images, labels in batches]
    outputs, labels = map(torch.cat, zip(*pairs, strict=True))
    has_extent, is_person = ~labels[:, 0].isnan(), labels[:, 2] > 0
    metrics = {
        "mean error of the lower cut": (outputs[has_extent, 1] - labels[has_extent, 1]).abs().mean(),
        "people kept": (outputs[is_person, 2] >= 0.5).float().mean(),
        "others refused": (outputs[~is_person, 2] < 0.5).float().mean(),
    }
    return {name: round(100 * value.item(), 1) for name, value in metrics.items()}


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--people", type=Path, action="append", required=True)
    parser.add_argument("--boxes", type=Path, required=True)
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--steps", type=int, default=8000)
    args = parser.parse_args()
    keep_freed_memory()
    torch.manual_seed(0)
    random, datasets = np.random.default_rng(0), [open_dataset(path) for path in args.people]
    pedestrians = [read_photo(sample.path) for dataset in datasets for sample in dataset.train]
    sources = [pedestrians, *collect_crops(args.boxes, random)]
    print([len(crops) for crops in sources], flush=True)
    # The last twentieth of each list is held out: it has other people and other photos.
    network = train_network([crops[: -len(crops) // 20] for crops in sources], args.steps, random)
    metrics = validate_network(network, [crops[-len(crops) // 20 :] for crops in sources], random)
    print(metrics)
    dataset_names = [dataset.name for dataset in datasets]
    card = ModelCard(
        "inspector",
        "reidkit crop inspector",
        HEIGHT,
        WIDTH,
        data=dataset_names,
        terms=TERMS,
        accuracy={"validation": metrics},
    )
    args.out.write_bytes(
        serialize_with_card(
            convert_weights_to_fp16(to_graph(network.to(memory_format=torch.contiguous_format), card)), card
        )
    )


if __name__ == "__main__":
    main()
