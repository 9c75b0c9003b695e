"""Measure an embedder's accuracy loss in FP16 and INT8.

    python benchmarks/precision.py DATA [--model MODEL] [--device cpu]

INT8 is calibrated on the training split of DATA, and each precision is scored on its test split.
"""

import argparse
import tempfile
from pathlib import Path

import reidkit
from reidkit.cli.tables import print_table
from reidkit.runtime.card import PRECISIONS


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--model", type=Path, help="an FP32 model; the bundled embedder by default")
    parser.add_argument("--device", default="cpu", choices=["cpu", "cuda", "tensorrt"])
    args = parser.parse_args()

    rows, scores = [], {}
    with tempfile.TemporaryDirectory() as directory:
        for precision in PRECISIONS:
            onnx_path = Path(directory) / f"{precision}.onnx"
            result = reidkit.export(
                args.model, onnx_path, precision=precision, data=args.data, trt=args.device == "tensorrt"
            )
            model = onnx_path.with_suffix(".engine") if args.device == "tensorrt" else onnx_path
            score = scores[precision] = reidkit.evaluate(model, data=args.data, device=args.device)
            min_cosine = min(row.measures["lowest cosine"] for row in result.parity)
            metrics = score["rank1"], score["mAP"], scores["fp32"]["mAP"] - score["mAP"]
            rows.append([precision, f"{min_cosine:.5f}", *(f"{metric:.2f}" for metric in metrics)])
    print_table(["precision", "lowest cosine", "rank-1", "mAP", "mAP loss"], rows)


if __name__ == "__main__":
    main()
