"""Flags that several commands share."""

import argparse
import ast
import math
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from zach_keras.training.recipes import Recipe
    from zach_keras.training.runtime import Runtime


def positive(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"must be a whole number above 0, not {text!r}")
    return int(text)


def size(text: str) -> int | tuple[int, ...]:
    sides = tuple(map(positive, text.lower().replace("×", "x").split("x", 2)))
    return sides if sides[1:] else sides[0]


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


_FINDING_IMAGES: dict[str, dict[str, Any]] = {
    "image_root": {"metavar": "DIR", "help": "where a table's images are (default: beside it)"},
    "path_column": {"metavar": "NAME", "help": "a table's column of paths or image ids"},
    "mask_column": {"metavar": "NAME", "help": "a column of masks, to crop each image to"},
    "sheet": {"metavar": "NAME", "help": "the sheet of a workbook"},
    "encoding": {"metavar": "NAME", "help": "the encoding of a CSV file, such as cp1251"},
    "skip_bad": {"action": "store_true", "help": "leave out images that cannot be used"},
    "case_by": {
        "metavar": "WHAT",
        "help": "joins images into a case: a column, 'folder', or a regular expression on the path",
    },
    "input": {"choices": ["image", "case", "volume"], "help": "what one prediction is made for"},
}
_FINDING_LABELS: dict[str, dict[str, Any]] = {
    "layout": {"metavar": "PATTERN", "help": "the levels of folders, such as 'patient/class'"},
    "label_column": {"metavar": "NAME", "help": "a table's column of labels"},
    "label_columns": {"metavar": "A,B,C", "help": "columns, one for each class or finding"},
    "task": {
        "choices": ["multiclass", "ordinal", "multilabel", "regression"],
        "help": "one class, one grade, several findings, or a number",
    },
    "class_order": {"metavar": "A,B,C", "help": "grades from the mildest, unless they are numbers"},
    "split_column": {"metavar": "NAME", "help": "a column of train, val and test, or 'none'"},
    "ignore_label": {
        "metavar": "X",
        "action": "append",
        "help": "leave out this label; may be repeated",
    },
    "rename_label": {
        "metavar": "OLD=NEW",
        "action": "append",
        "help": "rename or merge a label; may be repeated",
    },
    "decimal": {"choices": ["point", "comma"], "help": "where a column leaves 1,500 in doubt"},
    "missing_code": {
        "metavar": "COLUMN=N",
        "action": "append",
        "help": "a number that means missing, such as score=-9999, or score=none; may be repeated",
    },
    "group_by": {
        "metavar": "WHAT",
        "help": "the patient: a column, 'dicom', a regular expression on the path, or 'none'",
    },
    "patient_ids": {
        "choices": ["shared", "per-site"],
        "help": "whether one id at two sites is one patient, or each site numbers its own",
    },
}


def add_reading_flags(parser: argparse.ArgumentParser) -> None:
    """Add the flags that every command which reads data takes, so that a line can be reused."""
    group = parser.add_argument_group("reading the data (what is not given is inferred)")
    for name, settings in {**_FINDING_IMAGES, **_FINDING_LABELS}.items():
        group.add_argument(f"--{name.replace('_', '-')}", **settings)
    group.add_argument(
        "--intensity",
        default="auto",
        choices=["auto", "shared", "per-image"],
        help="how a new model brings images of more than 8 bits to 0-255",
    )
    group.add_argument(
        "--data-dir", metavar="DIR", help="where downloads are kept (MedMNIST: ~/.medmnist)"
    )


def reading_from(args: argparse.Namespace) -> dict[str, Any]:
    """Return the reading flags that were given, as arguments of `load_dataset`."""
    given = {name: getattr(args, name) for name in (*_FINDING_IMAGES, *_FINDING_LABELS, "data_dir")}
    given["intensity"] = None if args.intensity == "auto" else args.intensity
    return {name: value for name, value in given.items() if value}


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


def add_recipe_flags(parser: argparse.ArgumentParser, default: str | None, *more: str) -> None:
    """Add the flags that override a recipe. With a default, add `--recipe` and `more` choices."""
    group = parser.add_argument_group("training (the recipe sets what is not given)")
    if default:
        group.add_argument(
            "--recipe",
            default=default,
            choices=["paper", "tuned", "mdmlp", *more],
            help=f"default: {default}",
        )
    group.add_argument("--epochs", type=positive, metavar="N")
    group.add_argument(
        "--batch-size", type=positive, metavar="N", help="images a step, over all devices"
    )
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
        "--jitter", choices=["auto", "off"], help="vary brightness, contrast and colour, where safe"
    )
    group.add_argument(
        "--site-changes",
        choices=["auto", "off"],
        help="train for other stains, scanners and damage too; off suits one site alone",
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
    from zach_keras.training.runtime import Runtime

    return Runtime(args.strategy, args.precision, args.xla)


def recipe_from(args: argparse.Namespace, name: str | None = None) -> "Recipe":
    from zach_keras.training.recipes import RECIPES

    return RECIPES[name or args.recipe].overridden(
        epochs=args.epochs,
        batch_size=args.batch_size,
        learning_rate=args.learning_rate,
        symmetry=args.symmetry,
        mixup=args.mixup,
        **jitter_from(args),
    )


def jitter_from(args: argparse.Namespace) -> dict[str, float]:
    """The recipe's fields that `--jitter` and `--site-changes` turn off."""
    off = ["exposure", "tint", "jitter"] if args.jitter == "off" else []
    return dict.fromkeys(off + ["site_changes"] * (args.site_changes == "off"), 0.0)
