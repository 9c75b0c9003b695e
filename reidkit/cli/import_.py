"""`reidkit import`."""

from pathlib import Path
from typing import Any

import click

FAMILIES = ["yolox", "ultralytics", "rt-detr", "d-fine", "rf-detr", "torchreid", "fast-reid", "omz"]


@click.command("import")
@click.argument("file", type=click.Path(path_type=Path))
@click.option(
    "--as",
    "family",
    required=True,
    type=click.Choice(FAMILIES, case_sensitive=False),
    help="The project that exported FILE.",
)
@click.option("--out", required=True, type=click.Path(path_type=Path), metavar="FILE.onnx", help="The file to write.")
@click.option(
    "--data",
    type=click.Path(path_type=Path),
    metavar="DIR",
    help="A data set to calibrate an embedder's scores on. 'reidkit export --data' also measures accuracy.",
)
@click.option(
    "--size",
    nargs=2,
    type=click.IntRange(16, 4096),
    metavar="HEIGHT WIDTH",
    help="If FILE fixes no size.  [default: 256 128 for embedders, 560 560 for rf-detr, else 640 640]",
)
@click.option(
    "--output",
    "output_name",
    metavar="NAME",
    help="The output of an embedder that holds its features.  [default: the first that is not a classifier's, judged "
    "by its name, its length and the layers before it]",
)
@click.option(
    "--terms",
    metavar="TEXT",
    help="The licence of the weights, to store in the card.  [default: FILE's metadata entry 'license']",
)
@click.option(
    "--skip-check",
    is_flag=True,
    help="Accept a model that fails on the bundled sample images, such as one for thermal or overhead views.",
)
def command(file: Path, family: str, out: Path, **options: Any) -> None:
    """Wrap another project's model as a reidkit model.

    FILE is an ONNX file, so export a .pth file with its own project first. With --as omz, it is the .xml file of
    person-reidentification-retail-0277, 0286, 0287 or 0288, with its .bin file beside it, from the FP16 or FP32
    directory of OpenVINO 2022.1 or later (IR version 11). OpenVINO itself is not needed.

    \b
    --as         Input of FILE       Output of FILE
    yolox        BGR, 0 to 255       Rows, decoded or not; class 0 is people
    ultralytics  RGB, 0 to 1         YOLOv5, v8, v10, 11, 26 or RT-DETR, with or
                                     without NMS, pose or segmentation; the class
                                     'person' is looked up in the metadata
    rt-detr,     RGB, 0 to 1, and    Labels, boxes and scores, as their authors'
    d-fine       the image's size    scripts export them
    rf-detr      RGB, ImageNet mean  Boxes and logits
                 and deviation
    torchreid    As rf-detr          Vectors
    fast-reid    RGB, 0 to 255       Vectors
    omz          BGR, 0 to 255       Vectors

    The batch size becomes dynamic if a batch of 128 crops or 32 frames gives the same results as FILE's own batch
    size. Otherwise, as for Ultralytics' exports with nms=True, the model runs at its own batch size, or at 1.
    """
    from reidkit.api.export import import_model

    card = import_model(file, family, out, **options)
    option = "--model" if card.kind == "embedder" else "--detector"
    click.echo(f"Wrote {out}, which takes {card.height}x{card.width} images. Give it to 'reidkit match' as {option}.")
