"""Train on a few images a class, over several seeds, and print the scores beside the paper's."""

import argparse
import dataclasses
import sys
from collections.abc import Sequence
from pathlib import Path

from zach_cli import arguments
from zach_cli.process import run_command

from .grids import common, papers


def parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser("python -m benchmarks.fewshot", description=__doc__)
    add = parser.add_argument
    add(
        "--dataset",
        nargs="+",
        required=True,
        metavar="NAME_OR_PATH",
        help="a MedMNIST name, digits, a .npz, a folder, a CSV, or all (the paper's seven)",
    )
    add(
        "--model",
        nargs="+",
        metavar="NAME",
        help="a name, package.module:function, or a group: all (the paper's fifteen), scratch, "
        "pretrained, mdmlp-study (default: the recipe's model)",
    )
    add(
        "--shots", type=arguments.positive, nargs="+", default=[50], metavar="N", help="default: 50"
    )
    add(
        "--weights",
        nargs="+",
        default=[],
        metavar="[MODEL=]FILE",
        help="start from a local weights file, or from 'random'",
    )
    add("--validation-only", action="store_true", help="leave the test split unscored")
    common.add_grid_flags(parser, "results/fewshot", common.PAPER_SEEDS)
    arguments.add_recipe_flags(parser, "paper", papers.FULLER_RECIPE)
    return parser


def _weights_by_model(given: Sequence[str], models: Sequence[str]) -> dict[str, str]:
    from zach_keras.errors import InputError

    chosen = {}
    for text in given:
        model, equals, path = text.partition("=")
        if equals and model in models:
            chosen[model] = path
        elif len(models) == 1 or text == "random":
            chosen.update(dict.fromkeys(models, text))
        else:
            raise InputError(f"Say which of the models {text} is for: --weights MODEL=FILE.")
    return chosen


def benchmark(args: argparse.Namespace) -> int:
    from zach_keras.data.medmnist import catalogue
    from zach_keras.models.registry import expand_groups, model_spec

    from .summaries.fewshot_output import show_results

    recipe = arguments.recipe_from(args)
    models = expand_groups(args.model or [recipe.default_model])
    for model in models:
        model_spec(model)
    weights = _weights_by_model(args.weights, models)
    splits = ("val",) if args.validation_only else ("val", "test")
    grid = common.make_grid(args, shots=args.shots, splits=splits)
    sources = [s for name in args.dataset for s in (papers.DATASETS if name == "all" else [name])]
    if recipe.name == papers.FULLER_RECIPE and {s.lower() for s in sources} <= set(catalogue()):
        grid = dataclasses.replace(grid, size=args.size or papers.FULLER_SIDE)
    runs = [
        run
        for data in common.data_specs(args, grid, sources)
        for model in models
        for run in grid.runs(
            data, model, recipe, {} if model == "logreg" else dict(args.option), weights.get(model)
        )
    ]
    return common.carry_out(args, runs, lambda groups: show_results(groups, Path(args.out)))


def main(argv: Sequence[str] | None = None) -> int:
    args = parser().parse_args(argv)
    return run_command(lambda: benchmark(args))


if __name__ == "__main__":
    sys.exit(main())
