"""`reidkit export`."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from reidkit.cli import escape_control_characters
from reidkit.runtime.card import INPUT_LAYOUTS, PRECISIONS, format_accuracy_entry

if TYPE_CHECKING:
    from reidkit.api.export import ExportResult


@click.command("export")
@click.argument("model", type=click.Path(path_type=Path))
@click.option("--out", required=True, type=click.Path(path_type=Path), metavar="FILE.onnx", help="The file to write.")
@click.option(
    "--trt",
    is_flag=True,
    help="Also build a TensorRT engine, FILE.engine, from uint8-nhwc input. If that fails, the ONNX file stays and "
    "the exit status is 1.",
)
@click.option(
    "--precision",
    type=click.Choice(PRECISIONS, case_sensitive=False),
    help="By default the target's, or else the model's own. Only an FP32 model can be converted.",
)
@click.option(
    "--data",
    type=click.Path(path_type=Path),
    metavar="DIR",
    help="Images to calibrate and check on: crops for an embedder, frames for a detector. Up to 128 crops or 16 frames "
    "fit the ranges, and as many others check the result. Of a set that 'reidkit eval' reads, the training split is "
    "used for this. Its test split gives the accuracy, on the CPU, unless the model was trained on those people, and "
    "the score calibration, if it has 8 people or more.  [default: the bundled samples]",
)
@click.option(
    "--target",
    metavar="NAME",
    help="The GPU, precision and batch sizes: jetson-orin, t4-l4, rtx-desktop, or a YAML file like theirs.  "
    "[default: the batch sizes of rtx-desktop]",
)
@click.option("--half-weights", is_flag=True, help="Halve an FP32 file: store its weights in FP16, compute in FP32.")
@click.option(
    "--input",
    "input_layout",
    type=click.Choice(INPUT_LAYOUTS, case_sensitive=False),
    help="The input's type and layout. DeepStream supplies float-nchw. By default the model's own.",
)
@click.option(
    "--bundle",
    type=click.Path(path_type=Path),
    metavar="DIR",
    help="Also write Triton and DeepStream settings, a readable card and an installation check. An earlier bundle's "
    "files are replaced, and no others. The largest batch is the target's, or else 64 crops or 16 frames.",
)
def command(model: Path, out: Path, **options: Any) -> None:
    """Write a model as a checked ONNX file or TensorRT engine.

    MODEL is a training directory or an ONNX file. A result that fails the parity check is not written.
    """
    from reidkit.api.export import ExportError, export

    try:
        _print_result(export(model, out, **options))
    except ExportError as error:
        _print_result(error.result)
        raise


def _print_result(result: "ExportResult") -> None:
    from reidkit.cli.tables import print_table

    measure_names = list(dict.fromkeys(name for row in result.parity for name in row.measures))
    rows = [
        [
            "TensorRT engine" if row.device == "tensorrt" else "ONNX file",
            row.batch,
            *(f"{row.measures[name]:.5f}" if name in row.measures else "-" for name in measure_names),
            "FAILED" if row.fault else "passed",
        ]
        for row in result.parity
    ]
    print_table([result.card.precision, "batch", *measure_names, "parity"], rows)
    for entry in result.card.get_accuracy().values():
        click.echo(escape_control_characters(f"Accuracy: {format_accuracy_entry(entry)}"))
    for path in result.files:
        click.echo(f"Wrote {path} ({path.stat().st_size / 1e6:.1f} MB)")
    if result.bundle:
        click.echo(f"Wrote the bundle {result.bundle}; start with its README.md")
    if result.engine_checked is False:
        click.echo("The engine is unchecked, since there is no GPU here. It will be checked when it is loaded.")
