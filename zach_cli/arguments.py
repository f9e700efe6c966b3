"""Flags that several commands share."""

import argparse
import ast
import math
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from zach_keras import Recipe, Runtime


def positive(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"must be a whole number above 0, not {text!r}")
    return int(text)


def seed(text: str) -> int:
    if not text.isdecimal() or int(text) >= 2**32:
        raise argparse.ArgumentTypeError(f"must be a whole number from 0 to 2^32 - 1, not {text!r}")
    return int(text)


def rate(text: str) -> float:
    if not 0 < float(text) < math.inf:
        raise argparse.ArgumentTypeError(f"must be a number above 0, not {text!r}")
    return float(text)


def option(text: str) -> tuple[str, Any]:
    name, equals, value = text.partition("=")
    if not equals:
        raise argparse.ArgumentTypeError(f"must be NAME=VALUE, not {text!r}")
    try:
        return name, ast.literal_eval({"true": "True", "false": "False"}.get(value, value))
    except (ValueError, SyntaxError):
        return name, value


def add_runtime_flags(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("hardware")
    group.add_argument(
        "--strategy", default="auto", choices=["auto", "single", "mirrored", "multi-worker"]
    )
    group.add_argument(
        "--precision",
        default="auto",
        choices=["auto", "float32", "mixed_float16", "mixed_bfloat16"],
    )
    group.add_argument(
        "--xla", default="auto", const="on", nargs="?", choices=["auto", "on", "off"]
    )


def add_recipe_flags(parser: argparse.ArgumentParser, default: str | None) -> None:
    """Add the flags that override a recipe, and `--recipe` itself if there is a default."""
    group = parser.add_argument_group("training (the recipe sets what is not given)")
    if default:
        group.add_argument(
            "--recipe",
            default=default,
            choices=["paper", "tuned", "mdmlp"],
            help=f"default: {default}",
        )
    group.add_argument("--epochs", type=positive, metavar="N")
    group.add_argument("--batch-size", type=positive, metavar="N", help="over all devices")
    group.add_argument("--learning-rate", type=rate, metavar="RATE")
    group.add_argument(
        "--symmetry",
        choices=["auto", "none", "horizontal", "vertical", "flips", "all"],
        help="the flips and quarter turns that leave an image's class unchanged",
    )
    group.add_argument(
        "--mixup", choices=["auto", "on", "off"], help="train on blends of pairs of images"
    )
    group.add_argument(
        "--option",
        type=option,
        action="append",
        default=[],
        metavar="NAME=VALUE",
        help="an argument of the model's factory, such as halvings=0; may be repeated",
    )


def runtime_from(args: argparse.Namespace) -> "Runtime":
    from zach_keras import Runtime

    return Runtime(args.strategy, args.precision, args.xla)


def recipe_from(args: argparse.Namespace, name: str | None = None) -> "Recipe":
    from zach_keras import RECIPES

    return RECIPES[name or args.recipe].replace(
        epochs=args.epochs,
        batch_size=args.batch_size,
        learning_rate=args.learning_rate,
        symmetry=args.symmetry,
        mixup=args.mixup,
    )
