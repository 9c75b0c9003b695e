"""`reidkit eval`."""

import json
from pathlib import Path
from typing import Any

import click

from reidkit.runtime.backends import CHOICES

METRICS = ("rank1", "rank5", "rank10", "rank20", "mAP", "AP50", "HOTA", "IDF1", "MOTA")
COUNT_KEYS = ("queries", "gallery", "photos", "people", "sequences", "frames")
PROTOCOL_LABELS = {
    "single_shot": "single-shot",
    "multi_query": "multi-query",
    "rerank": "re-ranked",
    "lomo": "with LOMO",
}


@click.command("eval")
@click.argument("model", required=False, type=click.Path(path_type=Path))
@click.option("--data", required=True, metavar="DIR", help="A data set, as in market1501, list.csv or CUHK01:486.")
@click.option("--split", type=click.IntRange(0), help="Score this split alone, counting from 0.")
@click.option(
    "--multi-query",
    is_flag=True,
    help="Query with the mean of a person's images from one camera. Market-1501 needs its gt_bbox directory.",
)
@click.option(
    "--rerank",
    is_flag=True,
    help="Apply k-reciprocal re-ranking (Zhong et al., 2017), with k1=20, k2=6 and lambda=0.3.",
)
@click.option(
    "--lomo",
    is_flag=True,
    help="Concatenate the LOMO descriptor (Liao et al., 2015) with the model's vectors, for up to 20,000 images at "
    "220 kB of memory each. It is mapped by an XQDA metric that is learnt from up to 2,000 training images, if 30 "
    "training people have two.",
)
@click.option(
    "--false-match-rate",
    type=float,
    metavar="P",
    help="Also give true_match_rate and its cosine threshold at P, before any re-ranking. P is per pair of images, "
    "whereas in 'reidkit match' it is per track.",
)
@click.option(
    "--out",
    type=click.Path(file_okay=False, path_type=Path),
    help="A directory for cmc.svg, and ranked.png with the ten best results of up to twelve queries.",
)
@click.option("--detector", type=click.Path(path_type=Path), help="The detector, on a MOTChallenge sequence.")
@click.option("--inspector", metavar="FILE|none", help="The crop inspector, on a MOTChallenge sequence.")
@click.option("--device", type=click.Choice(CHOICES), default="auto", show_default=True)
@click.option(
    "--json",
    "as_json",
    is_flag=True,
    help="Print one JSON object: rank1, rank5, rank10, rank20, mAP and cmc (ranks 1 to 50) in percent, and the "
    "protocol.",
)
def command(as_json: bool, **options: Any) -> None:
    """Measure a model's accuracy on labelled images.

    MODEL is a training directory, an ONNX file or an engine; the default is the bundled one. An embedder gets
    CMC and mAP on a set of people, and a detector gets AP50 on photos with YOLO labels. On a MOTChallenge sequence, the
    whole pipeline gets HOTA, IDF1 and MOTA.
    """
    from reidkit.api.evaluate import evaluate

    result = evaluate(**options)
    if as_json:
        click.echo(json.dumps(result))
        return
    details = [f"{result[key]:,} {key}" for key in COUNT_KEYS if key in result]
    details += [label for option, label in PROTOCOL_LABELS.items() if result.get(option)]
    click.echo(f"{result['model']} on {result['data']}: {', '.join(details)}")
    for metric in filter(result.__contains__, METRICS):
        click.echo(f"{metric:<7}{result[metric]:6.2f} %")
    if "rank1_spread" in result:
        click.echo(f"mean of {result['splits']} splits; rank1's standard deviation is {result['rank1_spread']:.2f}")
    if "true_match_rate" in result:
        operating_point = f"a false-match rate of {result['false_match_rate']:g} (cosine {result['threshold']:.4f})"
        click.echo(f"true-match rate {result['true_match_rate']:.2f} % at {operating_point}")
