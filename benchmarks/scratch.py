"""Train MDMLP or a rival from scratch on a whole data set, with the MDMLP paper's recipe."""

import argparse
import sys
from collections.abc import Sequence
from typing import TYPE_CHECKING

from zach_cli import arguments
from zach_cli.process import run_command

from .grids import common, papers
from .grids.studies import MDMLP_VARIANTS

if TYPE_CHECKING:
    from .runs.groups import Group


def parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser("python -m benchmarks.scratch", description=__doc__)
    add = parser.add_argument
    add(
        "--dataset",
        nargs="+",
        default=["cifar10"],
        metavar="NAME_OR_PATH",
        help=f"{', '.join(papers.MDMLP_DATASETS)}, all (those four), a .npz or a folder",
    )
    add(
        "--model",
        nargs="+",
        default=["mdmlp"],
        metavar="NAME",
        help=f"a name; a row of Table 3 ({', '.join(MDMLP_VARIANTS)}); or all (the paper's)",
    )
    common.add_grid_flags(parser, "results/scratch", [0])
    arguments.add_recipe_flags(parser, "mdmlp")
    return parser


def benchmark(args: argparse.Namespace) -> int:
    from zach_keras.models.registry import expand_groups

    from .summaries import scratch_tables

    everything = [*papers.MDMLP_SIZES, *MDMLP_VARIANTS]
    models = expand_groups([m for n in args.model for m in (everything if n == "all" else [n])])
    sources = [s for n in args.dataset for s in (papers.MDMLP_DATASETS if n == "all" else [n])]
    if args.dry_run:
        for source in sources:
            scratch_tables.size_table(source, models, args.size, dict(args.option)).show()
        return 0
    grid, runs = common.make_grid(args, curves=True), []
    for data in common.data_specs(args, grid, sources):
        recipe = arguments.recipe_from(args)
        if data.name == "flowers102" and not args.batch_size:
            recipe = recipe.replace(batch_size=16)
        for name in models:
            model, options = scratch_tables.resolve(name)
            runs += grid.runs(data, model, recipe, {**options, **dict(args.option)})

    def show(groups: Sequence["Group"]) -> None:
        for table in scratch_tables.result_tables(groups):
            table.show()
        print(f"For throughput and curves: python -m benchmarks.report {args.out}")

    return common.carry_out(args, runs, show)


def main(argv: Sequence[str] | None = None) -> int:
    args = parser().parse_args(argv)
    return run_command(lambda: benchmark(args))


if __name__ == "__main__":
    sys.exit(main())
