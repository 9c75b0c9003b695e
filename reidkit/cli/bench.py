"""`reidkit bench`."""

from pathlib import Path
from typing import Any

import click

from reidkit.runtime.backends import CHOICES


@click.command("bench")
@click.argument("model", required=False, type=click.Path(path_type=Path))
@click.option("--device", type=click.Choice(CHOICES), default="auto", help="auto: all.")
@click.option(
    "--precision",
    "precisions",
    type=click.Choice(["fp32", "fp16", "int8"], case_sensitive=False),
    multiple=True,
    default=["fp32", "fp16", "int8"],
    help="Repeat for several; all by default.",
)
@click.option("--batch", "batches", type=int, multiple=True, default=[1, 8, 64], show_default=True, help="Repeatable.")
@click.option("--json", "as_json", is_flag=True, help="Print a JSON list.")
def command(model: Path | None, as_json: bool, **options: Any) -> None:
    """Time a model on each back end, precision and batch size.

    MODEL is a training run, an ONNX file or an engine; by default bundled-small. A time is the median call,
    from images in host memory to outputs in host memory. Where PyTorch is installed, it is timed too; for an ONNX
    file, its network is built from the card's recipe with random weights.
    """
    import json
    from dataclasses import asdict

    from reidkit.api.bench import bench
    from reidkit.cli.tables import print_table

    timings = bench(model, **options)
    if as_json:
        click.echo(json.dumps([asdict(timing) for timing in timings]))
        return
    print_table(
        ["back end", "device", "precision", "batch", "latency, ms", "images/s"],
        [
            [
                timing.backend,
                timing.device,
                timing.precision,
                timing.batch,
                f"{timing.latency_ms:.2f}",
                f"{timing.images_per_s:,.0f}",
            ]
            for timing in timings
        ],
    )
