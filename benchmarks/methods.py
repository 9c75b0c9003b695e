"""Train CAN and PPR, and score them as their papers do.

    python benchmarks/methods.py tables small --market DIR --cuhk01 DIR --cuhk03 DIR --viper DIR --out runs/methods

tables     the recipe for each row of the papers' tables, on split 0
small      can-small and ppr-small on Market-1501, and can-small on CUHK01
attention  CAN's attention against average pooling, over three seeds
pool       PPR on half of Market-1501's training people, with the other half as the pool, for three values of K
site       PPR in site-embedder, with 40 labelled people, over three seeds; --harvest is one more pool for CUHK03
papers     the five full-size recipes, which need a GPU

A stopped run resumes, and a finished one is only printed again.
"""

import argparse
import csv
import json
import os
import statistics
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

from reidkit.datasets.layouts import open_dataset
from reidkit.datasets.splits import sample_people

SEEDS = (0, 1, 2)


class Trial(NamedTuple):
    recipe: str
    data: object
    settings: tuple[str, ...] = ()
    pool: Path | None = None
    scorings: tuple[str, ...] = ("",)
    """The options of `reidkit eval`."""
    seeds: tuple[int, ...] = (0,)


def list_table_trials(args):
    return {
        "can-cuhk01-486": Trial("can-cuhk01-486", f"{args.cuhk01}:486"),
        "can-cuhk01-100": Trial("can-cuhk01-100", f"{args.cuhk01}:100"),
        "can-market": Trial("can-market", args.market, scorings=("", "--multi-query")),
        "can-viper": Trial("can-viper", args.viper, (f"start_from={args.out}/can-market-0",), scorings=("", "--lomo")),
        "can-cuhk03": Trial("can-cuhk03", f"{args.cuhk03}:100"),
        "ppr-cuhk03": Trial("ppr-cuhk03", f"{args.cuhk03}:100", pool=args.market / "bounding_box_train"),
    }


def list_small_trials(args):
    return {
        "can-small-cuhk01": Trial("can-small", f"{args.cuhk01}:486"),
        "can-small": Trial("can-small", args.market),
        "ppr-small": Trial("ppr-small", args.market, pool=args.cuhk03),
    }


def list_attention_trials(args):
    variants = {"scan": (), "paper": ("network.scan=false",), "average": ("network.pooling=average",)}
    return {f"attention-{k}": Trial("can-small", f"{args.cuhk01}:486", v, seeds=SEEDS) for k, v in variants.items()}


def split_off_pool(name, dataset, labeled_count, output_directory):
    """A list in which only some training people have labels, and a directory of links to the other people's images."""
    people = sample_people((sample.person for sample in dataset.train), labeled_count, 0)
    (directory := output_directory / f"{name}-pool").mkdir(exist_ok=True)
    for index, sample in enumerate(sample for sample in dataset.train if sample.person not in people):
        if not (link := directory / f"{index:06}{sample.path.suffix}").exists():
            link.symlink_to(sample.path.resolve())
    parts = {
        "train": [x for x in dataset.train if x.person in people],
        "query": dataset.query,
        "gallery": dataset.gallery,
    }
    rows = [(x.path.resolve(), x.person, x.camera, part) for part, samples in parts.items() for x in samples]
    with (output_directory / f"{name}.csv").open("w", newline="") as file:
        csv.writer(file).writerows([("path", "person", "camera", "split"), *rows])
    return output_directory / f"{name}.csv", directory


def list_comparison_trials(name, recipe, data, directory, counts, step_count, output_directory):
    """The baseline, PPR and both controls with the first count, and PPR with the others. All take the same steps."""
    shared_settings = "validation=0", "epochs=1000", f"max_steps={step_count}"
    trials = {f"{name}-baseline": Trial(recipe, data, (*shared_settings, "pseudo.count=0"), seeds=SEEDS)}
    for method, count in [("random", counts[0]), ("disturb", counts[0]), *(("ppr", count) for count in counts)]:
        settings = *shared_settings, f"pseudo.method={method}", f"pseudo.count={count}"
        miner = (f"pseudo.miner={output_directory}/{name}-baseline-{{seed}}",) * (method == "ppr")
        trials[f"{name}-{method}-{count}"] = Trial(recipe, data, settings + miner, directory, seeds=SEEDS)
    return trials


def list_pool_trials(args):
    data, directory = split_off_pool("half-market", open_dataset(args.market), 376, args.out)
    trials = list_comparison_trials("half", "ppr-small", data, directory, (1000, 250, 3000), 800, args.out)
    return trials | {name: trials[name]._replace(seeds=(0,)) for name in ("half-ppr-250", "half-ppr-3000")}


def list_site_trials(args):
    """The bundled embedder has seen nobody of VIPeR, nor CUHK03's test people, of whom 300 stand in for a site."""
    cuhk03 = open_dataset(args.cuhk03)
    site_people = sample_people((sample.person for sample in cuhk03.query), 300, 1)
    query, gallery = ([x for x in part if x.person not in site_people] for part in (cuhk03.query, cuhk03.gallery))
    cuhk03 = type(cuhk03)("", [x for x in cuhk03.query + cuhk03.gallery if x.person in site_people], query, gallery)
    trials = {}
    sites = ("viper", open_dataset(args.viper), (20, 80), 60), ("cuhk03", cuhk03, (50, 200), 240)
    for name, dataset, counts, step_count in sites:
        data, directory = split_off_pool(f"site-{name}", dataset, 40, args.out)
        trials |= list_comparison_trials(f"site-{name}", "site-embedder", data, directory, counts, step_count, args.out)
    if args.harvest:
        trials["site-harvest-ppr-50"] = trials["site-cuhk03-ppr-50"]._replace(pool=args.harvest)
    return trials


def list_paper_trials(args):
    names = ("ppr-resnet50", "can-vgg16", "ppr-vgg16", "can-alexnet", "ppr-caffenet")
    return {name: Trial(name, args.market, pool=args.cuhk03 if name.startswith("ppr") else None) for name in names}


def run_reidkit(*arguments, log):
    command = [sys.executable, "-m", "reidkit", *map(str, arguments)]
    return subprocess.run(command, stdout=subprocess.PIPE, stderr=log, check=True).stdout


def run_trial(name, trial, seed, args):
    """Rank-1 and mAP by what was scored, and the minutes of processor time that training took."""
    output_directory, result_path = args.out / f"{name}-{seed}", args.out / f"{name}-{seed}.json"
    if not result_path.exists():
        settings = [*(x.format(seed=seed) for x in trial.settings), f"seed={seed}", *args.set]
        options = [*["--unlabeled", trial.pool] * bool(trial.pool), *(y for x in settings for y in ("--set", x))]
        with (args.out / f"{output_directory.name}.log").open("a") as log:
            start_cpu_s, scores = sum(os.times()[2:4]), {}
            run_reidkit("train", trial.recipe, "--data", trial.data, "--out", output_directory, *options, log=log)
            minutes = (sum(os.times()[2:4]) - start_cpu_s) / 60
            for run in filter(Path.exists, (output_directory / "baseline", output_directory)):
                for scoring in trial.scorings:
                    metrics = json.loads(
                        run_reidkit("eval", run, "--data", trial.data, "--json", *scoring.split(), log=log)
                    )
                    scores[f"{'baseline ' * (run != output_directory)}{scoring}"] = metrics["rank1"], metrics["mAP"]
        result_path.write_text(json.dumps([scores, minutes]))
    return json.loads(result_path.read_text())


def format_mean(values):
    return f"{statistics.mean(values):6.1f}" + (f" ± {statistics.stdev(values):.1f}" if len(values) > 1 else " " * 6)


def main():
    groups = {
        "tables": list_table_trials,
        "small": list_small_trials,
        "attention": list_attention_trials,
        "pool": list_pool_trials,
        "site": list_site_trials,
        "papers": list_paper_trials,
    }
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("groups", nargs="+", choices=groups)
    for name in ("market", "cuhk01", "cuhk03", "viper", "harvest", "out"):
        parser.add_argument(f"--{name}", type=Path, required=name in ("market", "cuhk03", "out"))
    parser.add_argument("--only", default="", help="only the trials whose names hold this")
    parser.add_argument("--jobs", type=int, default=1, help="seeds at a time; the minutes are right only with 1")
    parser.add_argument("--set", action="append", default=[], metavar="KEY=VALUE", help="for every run")
    args = parser.parse_args()
    args.out.mkdir(parents=True, exist_ok=True)
    print(f"{'':36}{'rank-1':12}{'   mAP':12}CPU minutes; each run's log is in {args.out}", flush=True)
    with ThreadPoolExecutor(args.jobs) as executor:
        for name, trial in (
            item for group in args.groups for item in groups[group](args).items() if args.only in item[0]
        ):
            runs = [x.result() for x in [executor.submit(run_trial, name, trial, seed, args) for seed in trial.seeds]]
            for scoring in runs[0][0]:
                cells = "".join(format_mean([scores[scoring][column] for scores, _ in runs]) for column in (0, 1))
                print(f"{f'{name} {scoring}':36}{cells}{runs[0][1]:6.0f}", flush=True)


if __name__ == "__main__":
    main()
