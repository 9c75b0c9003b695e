"""The students' model cards, and their export with accuracy and calibration.

python -m tools.distillation.cards runs/distilled/small small.onnx --calibration CUHK03 --test VIPeR --test PRID
"""

import argparse
from dataclasses import replace
from pathlib import Path
from typing import Any

import reidkit
from reidkit.exporting.accuracy import add_accuracy
from reidkit.networks.saved import load_network, save_network
from reidkit.runtime.card import ModelCard
from reidkit.runtime.models import open_model
from tools.distillation.archive import HEIGHT, WIDTH

TERMS = (
    "Research use only. Trained on Market-1501 (Zheng et al., ICCV 2015), CUHK03 (Li et al., CVPR 2014), CUHK01 (Li et "
    "al., ACCV 2012), PETA's subsets CUHK and MIT (Deng et al., 2014), PA-100K (Liu et al., 2017), and photos from "
    "COCO (Lin et al., 2014; labels CC BY 4.0) and Pascal VOC (Everingham et al.), under Flickr terms."
)
INTEL_CREDIT = "Intel's person-reidentification-retail-0277 (Apache-2.0)"
SIGLIP_CREDIT = "Google's SigLIP 2 (Apache-2.0)"
INITIAL_WEIGHTS = {"small": "Starts from timm's ImageNet weights.", "large": "Starts from Intel's weights."}


def make_student_card(name: str, recipe: dict[str, Any], dataset_names: list[str]) -> ModelCard:
    teachers = f"{SIGLIP_CREDIT} and {INTEL_CREDIT}" if "siglip_weight" in recipe else INTEL_CREDIT
    terms = f"{TERMS} Distilled from {teachers}. {INITIAL_WEIGHTS[name]}"
    return ModelCard(
        "embedder", f"reidkit embedder {name}", HEIGHT, WIDTH, recipe=recipe, data=dataset_names, terms=terms
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("directory", type=Path, help="a student; its card gains the accuracy on each --test")
    parser.add_argument("onnx_path", type=Path)
    parser.add_argument("--calibration", type=Path, required=True, help="a data set whose test people calibrate scores")
    parser.add_argument("--test", type=Path, action="append", default=[])
    args = parser.parse_args()
    network, card = load_network(args.directory)
    runner = open_model(args.directory, "embedder", "auto")
    for data_path in args.test:
        card = replace(card, accuracy=card.accuracy | add_accuracy(runner, data_path).accuracy)
    save_network(args.directory, network, card, half=True)
    reidkit.export(args.directory, args.onnx_path, data=args.calibration, half_weights=True)


if __name__ == "__main__":
    main()
