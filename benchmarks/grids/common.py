"""The flags and the steps that the training benchmarks share."""

import argparse
import dataclasses
import sys
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

from zach_cli import arguments

if TYPE_CHECKING:
    from ..runs.grid import Grid
    from ..runs.groups import Group
    from ..runs.spec import DataSpec, Run

PAPER_SEEDS = (3, 5, 7, 11, 13)


def _shard(text: str) -> tuple[int, int]:
    index, _, count = text.partition("/")
    if not (index.isdecimal() and count.isdecimal() and 1 <= int(index) <= int(count)):
        raise argparse.ArgumentTypeError(f"must be I/N with I from 1 to N, not {text!r}")
    return int(index), int(count)


def add_grid_flags(parser: argparse.ArgumentParser, out: str, seeds: Sequence[int]) -> None:
    add = parser.add_argument
    shown = " ".join(map(str, seeds))
    add(
        "--seeds",
        type=arguments.seed,
        nargs="+",
        default=seeds,
        metavar="N",
        help=f"default: {shown}",
    )
    add(
        "--size",
        type=arguments.positive,
        metavar="N",
        help="image side; MedMNIST: 28, 64, 128, 224",
    )
    add("--out", default=out, metavar="DIR", help=f"the run folder (default: {out})")
    add("--jobs", type=arguments.positive, metavar="N", help="runs at a time (default: automatic)")
    add("--shard", type=_shard, default=(1, 1), metavar="I/N", help="do part I of N, from 1")
    add("--discard-models", action="store_true", help="keep scores and predictions only")
    add("--dry-run", action="store_true", help="list the runs; read no data and train nothing")
    arguments.add_reading_flags(parser)
    arguments.add_runtime_flags(parser)


def add_folder_flags(parser: argparse.ArgumentParser) -> None:
    """Add the flags of the commands that go on from finished runs."""
    add = parser.add_argument
    add("folder", metavar="RUN_FOLDER", help="the --out folder of a benchmark")
    add("--out", metavar="DIR", help="where to write (default: RUN_FOLDER)")
    add("--dataset", nargs="+", default=[], metavar="PATH", help="the runs' data, if it has moved")
    add("--data-dir", metavar="DIR", help="where downloads are kept (MedMNIST: ~/.medmnist)")


def make_grid(args: argparse.Namespace, **fields: Any) -> "Grid":
    """Check the output folder, start a cluster if there is one, and gather what runs share."""
    from zach_keras.common import gpus

    from ..runs.folder import RunFolder
    from ..runs.grid import Grid

    runtime = arguments.runtime_from(args)
    clustered = runtime.strategy_name() == "multi-worker"
    if runtime.strategy == "auto" and gpus() and not clustered and len(args.seeds) > 1:
        runtime = dataclasses.replace(runtime, strategy="single")  # One seed for each GPU.
    if not args.dry_run and (not clustered or runtime.devices().is_chief):
        RunFolder.create(args.out)
    return Grid(
        args.seeds,
        size=args.size,
        data_dir=args.data_dir,
        reading={k: v for k, v in arguments.reading_from(args).items() if k != "data_dir"},
        runtime=runtime,
        keep_model=not args.discard_models,
        **fields,
    )


def data_specs(args: argparse.Namespace, grid: "Grid", sources: Sequence[str]) -> list["DataSpec"]:
    describe = grid.unchecked_data if args.dry_run else grid.check_data
    return [describe(source) for source in dict.fromkeys(sources)]


def carry_out(
    args: argparse.Namespace, runs: Sequence["Run"], show: Callable[[list["Group"]], None]
) -> int:
    """Finish this shard's runs, show their results, and return the exit status."""
    from ..runs.folder import RunFolder
    from ..runs.grid import distinct
    from ..runs.groups import group_results
    from ..runs.scheduler import run_all

    index, count = args.shard
    runs = distinct(runs)[index - 1 :: count]
    if args.dry_run or not runs:
        print(*runs, f"{len(runs)} runs", sep="\n")
        return 0
    folder, runtime = RunFolder(args.out), runs[0].runtime
    failures = run_all(runs, folder, args.jobs)
    if runtime.strategy_name() == "multi-worker" and not runtime.devices().is_chief:
        return 0
    if groups := group_results(filter(None, map(folder.result, runs))):
        show(groups)
        print(f"\nResults: {folder.path / 'results.csv'}")
    reasons: dict[str, list[Run]] = {}
    for failure in failures:
        reasons.setdefault(failure.reason, []).append(failure.run)
    for reason, failed in reasons.items():
        more = f" and {len(failed) - 1} more" if len(failed) > 1 else ""
        print(f"Error in {failed[0]}{more}: {reason}", file=sys.stderr)
    if not failures:
        return 0
    print(f"{len(failures)} of {len(runs)} runs failed. The same command retries.", file=sys.stderr)
    return 2 if all(failure.expected for failure in failures) else 1
