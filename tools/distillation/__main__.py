"""Fine-tune SigLIP 2, join it with Intel's retail-0277 as the teacher, and distil a large and a small embedder.

    python -m tools.distillation crops.npz --siglip DIRECTORY --intel runs/intel --out runs/distilled --seconds 960

Each phase gets a fixed fraction of --seconds. The students are written to the subdirectories `large` and `small`.
"""

import argparse
import logging
import time
from collections import Counter
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path

import torch

from reidkit.files import ASSETS
from tools.distillation.archive import Record, read_archive
from tools.distillation.compilation import MODEL_NAMES, BackgroundCompiler
from tools.distillation.devices import select_device
from tools.distillation.models import ModelPaths
from tools.distillation.pipeline import DistillationRun, RunOptions

SMOKE_CROP_COUNT = 256


def parse_arguments(argv: Sequence[str] | None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("archive", type=Path, help="written by tools.distillation.pack")
    parser.add_argument("--siglip", type=Path, required=True, help="a download of google/siglip2-base-patch16-224")
    parser.add_argument("--intel", type=Path, required=True, help="written by tools.distillation.intel")
    parser.add_argument("--small", type=Path, default=ASSETS / "embedder", help="the small student's initial weights")
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--seconds", type=float, default=960, help="wall-clock time of the whole run")
    parser.add_argument("--synthetic-count", type=int, default=1_200_000, help="each takes 33 kB of device memory")
    parser.add_argument("--batch-size", type=int, help="a multiple of 32, in place of each network's own")
    parser.add_argument("--siglip-checkpoint", type=Path, help="stores the fine-tuned SigLIP; reused if it exists")
    parser.add_argument("--no-compile", action="store_true", help="disable torch.compile")
    parser.add_argument("--no-cuda-graph", action="store_true", help="disable CUDA graph capture")
    parser.add_argument("--smoke", action="store_true", help=f"{SMOKE_CROP_COUNT} crops per data set, and no tuning")
    args = parser.parse_args(argv)
    if args.batch_size is not None and (args.batch_size <= 0 or args.batch_size % 32):
        parser.error(f"--batch-size must be a positive multiple of 32, got {args.batch_size}")
    return args


def limit_records(records: Sequence[Record], max_count: int) -> list[Record]:
    """Keep the first `max_count` records of each data set and role."""
    counts: Counter[tuple[str, str]] = Counter()
    selected_records = []
    for record in records:
        counts[record.dataset, record.role] += 1
        if counts[record.dataset, record.role] <= max_count:
            selected_records.append(record)
    return selected_records


def main(argv: Sequence[str] | None = None) -> None:
    start_time, args = time.monotonic(), parse_arguments(argv)
    device, paths = select_device(), ModelPaths(args.siglip, args.intel, args.small)
    is_cuda = device.type == "cuda"
    torch.manual_seed(0)
    torch.backends.cudnn.benchmark = not args.smoke
    torch.backends.cudnn.benchmark_limit = 4
    options = RunOptions(
        output_directory=args.out,
        start_time=start_time,
        duration_s=args.seconds,
        synthetic_count=args.synthetic_count,
        batch_size=args.batch_size,
        siglip_checkpoint=args.siglip_checkpoint,
        use_cuda_graph=is_cuda and not args.no_cuda_graph,
    )
    use_compiler = is_cuda and not (args.no_compile or args.smoke)
    with closing(BackgroundCompiler(MODEL_NAMES if use_compiler else (), paths)) as compiler:
        records = read_archive(args.archive)
        records = limit_records(records, SMOKE_CROP_COUNT) if args.smoke else records
        DistillationRun(records, paths, options, compiler, device).run_phases()


if __name__ == "__main__":
    logging.basicConfig(format="%(asctime)s %(message)s", datefmt="%H:%M:%S")
    logging.getLogger("tools").setLevel(logging.INFO)
    main()
