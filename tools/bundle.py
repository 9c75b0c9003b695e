"""Train the bundled models, measure them, and put them in the package.

    python tools/bundle.py embedder detector --market DIR --cuhk03 DIR --cuhk01 DIR --viper DIR \\
        --boxes DIR --teacher FILE.onnx --out runs/bundle

docs/models.md says where the data and the teacher come from. A stopped run resumes.
"""

import argparse
import logging
from dataclasses import replace
from pathlib import Path

import reidkit
from reidkit.files import ASSETS
from reidkit.networks.saved import load_network, save_network
from reidkit.runtime.card import make_accuracy_entry
from reidkit.training.recipe import parse_setting

PHOTO_CREDIT = (
    "photos from COCO (Lin et al., 2014; labels CC BY 4.0) and Pascal VOC (Everingham et al.), under Flickr terms"
)
CUHK_CREDIT = "CUHK03 (Li et al., CVPR 2014) and CUHK01 (Li et al., ACCV 2012)"
TERMS = {
    "embedder": f"Research use only. Trained on Market-1501 (Zheng et al., ICCV 2015), {CUHK_CREDIT}, "
    f"and {PHOTO_CREDIT}. "
    "Distilled from Intel's person-reidentification-retail-0277 (Apache-2.0). Starts from timm's ImageNet weights.",
    "detector": f"Research use only. Trained on {PHOTO_CREDIT}, with pedestrians from {CUHK_CREDIT} pasted in. "
    "Starts from timm's ImageNet weights.",
}


def train_model(kind, args):
    settings = {"terms": TERMS[kind], **dict(map(parse_setting, args.set))}
    if kind == "detector":
        reidkit.train(kind, args.boxes, args.out / kind, [args.cuhk03, args.cuhk01], settings)
    else:
        data = [args.market, args.cuhk03, args.cuhk01]
        reidkit.train(kind, data, args.out / "taught", args.boxes, settings | {"teacher.model": args.teacher})
        reidkit.train("embedder-refine", data, args.out / kind, settings=settings | {"start_from": args.out / "taught"})


def install_model(kind, args):
    network, card = load_network(args.out / kind)
    accuracy = dict(card.accuracy)
    for data in (args.market, args.cuhk03, args.viper) if kind == "embedder" else ():
        result = reidkit.evaluate(args.out / kind, data=data)
        accuracy[result["data"]] = make_accuracy_entry(
            {name: result[name] for name in ("rank1", "mAP")}, data=result["data"], people_count=result["people"]
        )
    print(kind, accuracy)
    save_network(ASSETS / kind, network, replace(card, name=f"reidkit {kind}", accuracy=accuracy), half=True)
    calibration = args.cuhk03 if kind == "embedder" else None
    reidkit.export(ASSETS / kind, ASSETS / f"{kind}.onnx", data=calibration, half_weights=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("kinds", nargs="+", choices=TERMS)
    for name in ("market", "cuhk03", "cuhk01", "viper", "boxes", "teacher", "out"):
        parser.add_argument(f"--{name}", type=Path, required=True)
    parser.add_argument("--only", choices=["train", "install"], help="do one half, as on two machines")
    parser.add_argument("--set", action="append", default=[], metavar="KEY=VALUE")
    args = parser.parse_args()
    logging.basicConfig(format="%(message)s")
    logging.getLogger("reidkit").setLevel(logging.INFO)
    for kind in args.kinds:
        for name, run_step in ("train", train_model), ("install", install_model):
            if args.only in (None, name):
                run_step(kind, args)


if __name__ == "__main__":
    main()
