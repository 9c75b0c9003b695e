"""Fit an embedder's scorer, and print its results on each data set with that set left out of the fit.

    python -m tools.scorer DATA DATA... --out FILE [--model MODEL.onnx]

Each DATA is a directory of crops of people that the embedder has not trained on, as NUMBER/*.png or as
PERSON_*.png. A FILE that ends in .onnx is a copy of the model with the scorer in its card. Any other FILE receives the
coefficients as JSON, which is how reidkit/assets/scorer.json is made.
"""

import argparse
import json
from dataclasses import replace
from pathlib import Path

import onnx

from reidkit.cli.tables import print_table
from reidkit.files import get_cache_directory
from reidkit.matching.scorer import CARD_KEY
from reidkit.runtime.card import METADATA_KEY
from reidkit.runtime.models import open_model, resolve_model_path
from tools.scorer.crops import embed_people
from tools.scorer.fitting import Fitter
from tools.scorer.validation import LINK_HEADER, NAME_HEADER, validate_links, validate_names


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", nargs="+", type=Path, metavar="DATA")
    parser.add_argument("--out", type=Path, required=True, metavar="FILE")
    parser.add_argument("--model", type=Path, help="by default the bundled embedder")
    parser.add_argument("--sites", type=int, default=1200, help="the number of staged sites for each regression")
    arguments = parser.parse_args()
    embedder, cache_directory = open_model(arguments.model, "embedder"), get_cache_directory() / "scorer"
    data_sets = {directory.name: embed_people(directory, embedder, cache_directory) for directory in arguments.data}
    calibration = embedder.card.calibration
    fitter = Fitter(data_sets, calibration, arguments.sites)
    fitter.fit_all()

    if arguments.out.suffix == ".onnx":
        model = onnx.load(resolve_model_path(arguments.model))
        card = replace(embedder.card, calibration=calibration | {CARD_KEY: fitter.coefficients})
        properties = {entry.key: entry.value for entry in model.metadata_props}
        onnx.helper.set_model_props(model, properties | {METADATA_KEY: card.to_json()})
        onnx.save(model, arguments.out)
    else:
        arguments.out.write_text(json.dumps(fitter.coefficients, indent=1) + "\n")
    if held_out := {name: (data_sets[name], calibration | {CARD_KEY: fold}) for name, fold in fitter.folds.items()}:
        print_table(NAME_HEADER, validate_names(held_out, arguments.sites))
        print_table(LINK_HEADER, validate_links(held_out, arguments.sites // 2))


if __name__ == "__main__":
    main()
