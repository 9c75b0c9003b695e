"""`export`, `import_model` and `read_model_card`: checked model files in reidkit's contract."""

import logging
import os
from dataclasses import dataclass, field, replace
from pathlib import Path

import onnx

from reidkit.errors import ReidkitError, UsageError
from reidkit.exporting.accuracy import add_accuracy
from reidkit.exporting.bundle import validate_bundle_directory, write_bundle
from reidkit.exporting.engines import get_default_profile, make_engine
from reidkit.exporting.foreign import ForeignModel
from reidkit.exporting.graph import read_card, read_graph, serialize_with_card
from reidkit.exporting.import_check import check_import
from reidkit.exporting.opencv import make_opencv_compatible
from reidkit.exporting.precision import convert_precision, convert_weights_to_fp16
from reidkit.exporting.samples import Samples, calibrate_embedder, list_bundled_crops, open_samples
from reidkit.exporting.source import load_graph
from reidkit.exporting.targets import ExportTarget, open_target
from reidkit.files import compute_sha256, write_atomically
from reidkit.runtime import nvidia, parity
from reidkit.runtime.card import INPUT_LAYOUTS, STANDARD_LAYOUT, ModelCard
from reidkit.runtime.engine_file import Engine, get_sidecar_path
from reidkit.runtime.input_layout import convert_input_layout
from reidkit.runtime.models import is_engine, open_model, resolve_model_path
from reidkit.runtime.onnx_runner import OnnxRunner
from reidkit.runtime.runner import Runner, choose_batch_size

log = logging.getLogger(__name__)


@dataclass
class ExportResult:
    card: ModelCard
    parity: list[parity.ParityResult]
    files: list[Path] = field(default_factory=list)
    engine_checked: bool | None = None
    """None without an engine. False if the engine cannot run on this machine; it is then checked when loaded."""
    bundle: Path | None = None


class ExportError(ReidkitError):
    """`result` holds what was measured and written before the failure."""

    def __init__(self, message: str, result: ExportResult) -> None:
        super().__init__(message)
        self.result = result


def export(
    model: Path | str | None,
    out: Path | str,
    *,
    trt: bool = False,
    precision: str | None = None,
    data: Path | str | None = None,
    target: Path | str | None = None,
    half_weights: bool = False,
    input_layout: str | None = None,
    bundle: Path | str | None = None,
) -> ExportResult:
    """Write a training directory or an ONNX file as `out`, and with `trt` an engine beside it.

    `precision` defaults to the target's, or else the model's own, and `input_layout` to the model's own. If `data` has
    labels, the accuracy of the result is measured and stored in its card. A result that fails the parity check is not
    written. `bundle` is a directory for the model, its Triton and DeepStream settings, and an installation check.
    """
    source_path, output_path = resolve_model_path(model), _validate_output_path(out)
    if is_engine(source_path):
        raise UsageError(f"{source_path}: an engine cannot be exported; give its ONNX file or its training directory")
    export_target, data_path = open_target(target) if target else None, Path(data) if data else None
    source = open_model(source_path, None, "cpu")
    card = source.card
    precision = precision or (export_target.precision if export_target and card.precision == "fp32" else card.precision)
    input_layout = input_layout or (read_model_card(source_path) if source_path.is_file() else card).input_layout
    if input_layout not in INPUT_LAYOUTS:
        raise UsageError(f"unknown input layout {input_layout!r}; choose from {', '.join(INPUT_LAYOUTS)}")
    if trt and input_layout != STANDARD_LAYOUT:
        raise UsageError(f"--trt needs --input {STANDARD_LAYOUT}; DeepStream builds its own engine from the ONNX file")
    if half_weights and (trt or precision != "fp32"):
        raise UsageError("--half-weights only shrinks an FP32 ONNX file; for a GPU, use --precision fp16")
    if (half_weights or precision != card.precision) and output_path.exists() and output_path.samefile(source_path):
        raise UsageError(f"{output_path}: this would replace the model with a less precise one; change --out")
    if bundle:
        validate_bundle_directory(Path(bundle))
        _require_writable(Path(bundle) / "model.onnx")
    samples = open_samples(data_path, card)
    if not data_path:
        action = "Calibrating INT8 and checking" if precision == "int8" != card.precision else "Checking"
        log.info("%s on the bundled samples; --data takes images from your own cameras", action)

    graph = make_opencv_compatible(load_graph(source_path))
    card = _add_calibration(OnnxRunner(serialize_with_card(graph, card)), samples, is_bundled=not data_path)
    content = convert_precision(
        convert_weights_to_fp16(graph) if half_weights else graph, card, precision, samples.calibration_images
    )
    graph = convert_input_layout(onnx.load_from_string(content), input_layout)
    runner = OnnxRunner(graph.SerializeToString())
    parity_rows = parity.check_parity(
        runner, samples.parity_images, source(samples.parity_images), "fp16" if half_weights else precision
    )
    result = ExportResult(runner.card, parity_rows)
    if fault := parity.find_first_fault(parity_rows):
        raise ExportError(f"{output_path} was not written, as it differs from its source: {fault}", result)
    result.card = replace(add_accuracy(runner, data_path) if data_path else runner.card, input_layout=input_layout)
    content = serialize_with_card(graph, result.card)
    _write_model(output_path, content)
    result.files.append(output_path)
    if bundle:
        batch_size = export_target.get_batch_sizes(card.kind).most if export_target else choose_batch_size(card, "cuda")
        write_bundle(Path(bundle), content, runner, output_path.stem, batch_size)
        result.bundle = Path(bundle)
    if trt:
        try:
            _add_engine(result, content, source, samples, export_target)
        except ReidkitError as error:
            raise ExportError(f"no engine was written: {error}", result) from None
    elif (engine_path := output_path.with_suffix(".engine")).exists():
        log.warning("%s is from an earlier export; add --trt to build it again", engine_path)
    return result


def import_model(
    file: Path | str,
    family: str,
    out: Path | str,
    *,
    data: Path | str | None = None,
    size: tuple[int, int] | None = None,
    output_name: str | None = None,
    terms: str | None = None,
    skip_check: bool = False,
) -> ModelCard:
    """Wrap another project's model file as `out`. `family` is the value of `--as`.

    `size` is the (height, width) for a file that fixes none, `output_name` the embedder's feature output, and `terms`
    the licence to store in the card. Unless `skip_check` is set, a model that fails on the bundled samples is refused.
    """
    source_path, output_path = Path(file), _validate_output_path(out)
    source = ForeignModel(source_path, family, size, output_name)
    if output_path.exists() and output_path.samefile(source_path):
        raise UsageError(f"{output_path}: this would replace the original; change --out")
    samples = open_samples(Path(data) if data else None, source.card)
    if not skip_check:
        check_import(source)
    graph = make_opencv_compatible(source.wrap_model())
    runner = OnnxRunner(serialize_with_card(graph, replace(source.card, terms=terms or source.card.terms)))
    card = _add_calibration(runner, samples, is_bundled=not data)
    _write_model(output_path, serialize_with_card(graph, card))
    return card


def read_model_card(model: Path | str | None = None) -> ModelCard:
    """The card of an ONNX file, an engine or a training directory. If `model` is None, bundled-small's."""
    path = resolve_model_path(model)
    if path.is_dir():
        return open_model(path, None, "cpu").card
    return Engine.read(path).card if is_engine(path) else read_card(read_graph(path), str(path))


def _validate_output_path(out: Path | str) -> Path:
    path = Path(out)
    if path.suffix.lower() != ".onnx" or path.is_dir():
        raise UsageError(f"{out}: --out must be a file whose name ends in .onnx")
    _require_writable(path)
    return path


def _require_writable(path: Path) -> None:
    directory = next(parent for parent in path.absolute().parents if parent.exists())
    if not directory.is_dir() or not os.access(directory, os.W_OK):
        raise UsageError(f"{path}: cannot write in {directory}")


def _write_model(path: Path, content: bytes) -> None:
    with write_atomically(path) as partial_path:
        partial_path.write_bytes(content)


def _add_calibration(runner: Runner, samples: Samples, is_bundled: bool) -> ModelCard:
    """The bundled samples show only eight people, so they never replace an existing calibration."""
    card, has_labelled_data = runner.card, bool(samples.labelled_crops) and not is_bundled
    if card.kind == "detector" or (card.calibration and not has_labelled_data):
        return card
    if not has_labelled_data:
        log.info("Calibrating scores on the bundled samples; a labelled data set in --data gives a better calibration")
    return replace(card, calibration=calibrate_embedder(runner, samples.labelled_crops or list_bundled_crops()))


def _add_engine(
    result: ExportResult, content: bytes, source: Runner, samples: Samples, target: ExportTarget | None
) -> None:
    nvidia.import_tensorrt()
    if target:
        target.check_hardware()
    profile = target.get_profile(result.card.kind) if target else get_default_profile(result.card)
    engine = make_engine(content, source, compute_sha256(result.files[0]), profile)
    if nvidia.find_gpu():
        parity_rows = parity.check_parity(
            engine.load(), samples.parity_images, source(samples.parity_images), result.card.precision
        )
        result.parity += parity_rows
        if fault := parity.find_first_fault(parity_rows):
            raise ReidkitError(f"it differs from its source: {fault}")
    engine_path = result.files[0].with_suffix(".engine")
    engine.save(engine_path)
    result.files += [engine_path, get_sidecar_path(engine_path)]
    result.engine_checked = bool(nvidia.find_gpu())
