"""Run the ZACH-ViT paper's ablations, or the ablation of the tuned recipe."""

import argparse
import dataclasses
import sys
from collections.abc import Sequence
from typing import TYPE_CHECKING

from zach_cli import arguments
from zach_cli.process import run_command

from .grids import common, papers
from .grids.studies import STUDIES

if TYPE_CHECKING:
    from .runs.groups import Group


def parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser("python -m benchmarks.ablation", description=__doc__)
    add = parser.add_argument
    add(
        "--table",
        nargs="+",
        default=["3", "4", "5"],
        choices=list(STUDIES),
        help="3: hyperparameters, 4: components, 5: pooling (default: these three); "
        "tuned: the recipe's ingredients, on validation data",
    )
    add("--dataset", nargs="+", metavar="NAME_OR_PATH", help="default: the paper's for each table")
    add("--variant", nargs="+", metavar="NAME", help="only these rows, and the baseline")
    add(
        "--skip",
        nargs="+",
        default=[],
        metavar="TEXT",
        help="leave out rows with this in their name",
    )
    add("--shots", type=arguments.positive, default=50, metavar="N", help="default: 50")
    add("--epochs", type=arguments.positive, metavar="N")
    common.add_grid_flags(parser, "results/ablation", common.PAPER_SEEDS)
    return parser


def benchmark(args: argparse.Namespace) -> int:
    from zach_keras.errors import InputError
    from zach_keras.training.recipes import RECIPES

    from .summaries.ablation_tables import ablations

    known = [name for table in args.table for name in STUDIES[table].variants]
    if unknown := [name for name in args.variant or () if name not in known]:
        raise InputError(f"There is no variant {unknown[0]!r}. Choose from: {', '.join(known)}.")
    shared, runs = common.make_grid(args, shots=[args.shots]), []
    for table in args.table:
        study = STUDIES[table]
        grid = dataclasses.replace(shared, splits=study.splits)
        recipe = RECIPES[study.recipe].overridden(epochs=args.epochs)
        sources = args.dataset or list(papers.ABLATIONS.get(table, ("bloodmnist", "pathmnist")))
        for data in common.data_specs(args, grid, sources):
            for index, (name, (options, changes)) in enumerate(study.variants.items()):
                skipped = name not in (args.variant or known) or any(s in name for s in args.skip)
                if not (index and skipped):
                    runs += grid.runs(
                        data, recipe.default_model, recipe.replace(**changes), options
                    )

    def show(groups: Sequence["Group"]) -> None:
        for ablation in ablations(groups, args.table):
            ablation.table().show()

    return common.carry_out(args, runs, show)


def main(argv: Sequence[str] | None = None) -> int:
    args = parser().parse_args(argv)
    return run_command(lambda: benchmark(args))


if __name__ == "__main__":
    sys.exit(main())
