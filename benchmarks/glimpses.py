"""Show whether a trained CAN's glimpses attend to different positions.

    python benchmarks/glimpses.py RUN... --data DATA

For each glimpse, on some training images: over how many positions of the feature map its attention is spread (the
exponential of its entropy), and how much of it is shared with the glimpse before and with the same glimpse of the
average image.
"""

import argparse
from pathlib import Path

import torch

from reidkit.cli.tables import print_table
from reidkit.datasets.layouts import open_dataset
from reidkit.datasets.samples import load_images
from reidkit.networks.saved import load_network

IMAGE_COUNT = 128


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("runs", nargs="+", type=Path, metavar="RUN")
    parser.add_argument("--data", required=True)
    args = parser.parse_args()
    samples = open_dataset(args.data).train
    for run in args.runs:
        network, card = load_network(run)
        images = torch.from_numpy(load_images(samples[:: len(samples) // IMAGE_COUNT + 1], card.height, card.width))
        with torch.no_grad():
            attention_maps = torch.stack(network.eval().head.compute_glimpses(network.backbone(images))[1])
        metrics = {
            f"Positions, of {attention_maps.shape[2]}": torch.special.entr(attention_maps).sum(2).exp(),
            "Shared with the glimpse before": torch.minimum(
                attention_maps, torch.cat([0 * attention_maps[:1], attention_maps[:-1]])
            ).sum(2),
            "Shared with the average image": torch.minimum(attention_maps, attention_maps.mean(1, keepdim=True)).sum(2),
        }
        rows = [[name, *(f"{value:.2f}" for value in values.mean(1))] for name, values in metrics.items()]
        print_table([run.name, *map(str, range(1, len(attention_maps) + 1))], rows)


if __name__ == "__main__":
    main()
