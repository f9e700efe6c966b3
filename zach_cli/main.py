"""Train, check and export compact image classifiers."""

import argparse
import runpy
import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from . import arguments
from .help import CommandParser
from .model_process import ModelProcess
from .process import run_command

_DATA = "a folder of classes, a .csv or .xlsx table, a .npz, or a MedMNIST name"
_DESCRIPTION = "what the model is for, shown at the top of its page"
_MODEL = "a .keras file"
_SUBGROUP: dict[str, Any] = {
    "metavar": "COLUMN",
    "action": "append",
    "help": "also give scores by this column, such as sex or site; may be repeated",
}


def _add_data(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("data", metavar="DATA", help=_DATA)
    arguments.add_reading_flags(parser)


def _add_images(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", metavar="MODEL", help=_MODEL)
    parser.add_argument("images", metavar="IMAGES", nargs="+", help="files, folders or tables")
    arguments.add_reading_flags(parser)


def _add_overwrite(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--overwrite", action="store_true", help="replace files that are edited or not ours"
    )


def _add_goal(parser: argparse.ArgumentParser) -> argparse._ArgumentGroup:
    group = parser.add_argument_group("operating point")
    add = group.add_argument
    add("--positive-class", metavar="NAME", help="the class to find, such as malignant")
    add("--prevalence", type=float, metavar="P", help="the positive class's rate in use")
    add("--sensitivity", type=float, metavar="S", help="set the threshold for this sensitivity")
    add("--specificity", type=float, metavar="S", help="set the threshold for this specificity")
    return group


def _inspect(parser: argparse.ArgumentParser) -> None:
    _add_data(parser)
    parser.add_argument("--out", metavar="DIR", help="gets inspection.html and inspection.json")
    parser.add_argument(
        "--image-size", type=arguments.size, metavar="N|HxW", help="default: as train chooses"
    )
    _add_overwrite(parser)


def _train(parser: argparse.ArgumentParser) -> None:
    _add_data(parser)
    add = parser.add_argument
    add("--out", required=True, metavar="DIR", help="gets model.keras and report.html")
    add("--overwrite", action="store_true", help="replace a finished run in DIR")
    add("--after", metavar="RUN", help="keep this earlier run's test patients and folds")
    add(
        "--seed",
        type=arguments.seed,
        default=0,
        metavar="N",
        help="fixes the split and the training",
    )
    add("--model", metavar="NAME", help="a name, package.module:function, or auto for the best")
    add("--weights", metavar="WHAT", help="start from 'pretrained', 'random', or a local file")
    add("--covariates", metavar="A,B", help="columns, such as age, to take beside the images")
    add(
        "--image-size", type=arguments.size, metavar="N|HxW", help="default: chosen from the images"
    )
    add = parser.add_argument_group("learning from more than the labels").add_argument
    add("--init", metavar="MODEL", help="fine-tune this earlier .keras file")
    add("--teacher", metavar="auto|MODEL", help="learn a larger model's answers too")
    add(
        "--unlabelled",
        metavar="DIR",
        nargs="?",
        const=True,
        help="images without labels to learn from (default: the rows with a blank label)",
    )
    add = parser.add_argument_group("evaluation").add_argument
    add("--folds", type=arguments.positive, metavar="K", help="cross-validate, then train on all")
    add(
        "--test-share",
        type=float,
        default=0.2,
        metavar="SHARE",
        help="the share held out (default: 0.2)",
    )
    add("--site", metavar="COLUMN", help="leave each site out in turn, then train on all")
    add("--learning-curve", action="store_true", help="say what twice the data would give")
    add("--subgroup", **_SUBGROUP)
    add("--shareable", action="store_true", help="leave images and paths out of the report")
    add = _add_goal(parser).add_argument
    add("--threshold", type=float, metavar="P", help="set the threshold to this probability")
    add("--calibrate", action="store_true", help="calibrate on held-out images")
    arguments.add_recipe_flags(parser, "tuned")
    arguments.add_runtime_flags(parser)


def _predict(parser: argparse.ArgumentParser) -> None:
    _add_images(parser)
    parser.add_argument("--out", required=True, metavar="FILE.csv")
    parser.add_argument(
        "--embeddings", metavar="FILE", help="write embeddings too: .npy, .npz or .csv"
    )
    parser.add_argument(
        "--details", action="store_true", help="add the unfamiliar flag and a table's other columns"
    )
    _add_overwrite(parser)


def _evaluate(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("model", metavar="MODEL", help=_MODEL)
    _add_data(parser)
    add("--split", choices=["train", "val", "test"], help="default: the last that the data has")
    add("--out", metavar="DIR", help="gets evaluation.html, evaluation.json and predictions.csv")
    add("--subgroup", **_SUBGROUP)
    add("--robustness", action="store_true", help="also score under noise, blur and the like")
    add("--shareable", action="store_true", help="leave images and paths out of the page")
    _add_overwrite(parser)


def _review(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("run", metavar="RUN", help="a folder that train wrote")
    add(
        "unlabelled",
        metavar="UNLABELLED",
        nargs="*",
        help="files, folders or tables to choose from, beside the rows with a blank label",
    )
    add("--out", required=True, metavar="DIR", help="gets review.html and next.csv")
    add("--site", metavar="COLUMN", help="rank the doubtful labels within each of these sites")
    _add_overwrite(parser)
    arguments.add_reading_flags(parser)


def _compare(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "runs", metavar="RUN", nargs="+", help="folders that train or evaluate wrote"
    )
    parser.add_argument(
        "--reader",
        metavar="COLUMN",
        action="append",
        help="a person's grade or call, with any cut, as in 'BIRADS>=4a'; may be repeated",
    )
    parser.add_argument(
        "--out", required=True, metavar="DIR", help="gets comparison.html and .json"
    )
    _add_overwrite(parser)


def _calibrate(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", metavar="MODEL", help=_MODEL)
    _add_data(parser)
    parser.add_argument("--out", required=True, metavar="FILE.keras")
    parser.add_argument("--overwrite", action="store_true", help="replace that file")
    _add_goal(parser)


def _adapt(parser: argparse.ArgumentParser) -> None:
    _add_images(parser)
    parser.add_argument("--out", required=True, metavar="FILE.keras")
    parser.add_argument("--overwrite", action="store_true", help="replace that file")


def _explain(parser: argparse.ArgumentParser) -> None:
    _add_images(parser)
    parser.add_argument("--out", required=True, metavar="DIR", help="gets one PNG an image")
    parser.add_argument("--class", dest="class_name", metavar="NAME", help="default: as predicted")
    parser.add_argument(
        "--method",
        default="auto",
        choices=["auto", "layercam", "gradcam", "occlusion", "attention"],
    )
    _add_overwrite(parser)


def _probe(parser: argparse.ArgumentParser) -> None:
    _add_data(parser)
    add = parser.add_argument
    add("--out", default="probe", metavar="DIR", help="gets probe.png and .json (default: probe)")
    add("--seed", type=arguments.seed, default=0, metavar="N")
    add("--epochs", type=arguments.positive, metavar="N", help="epochs for each small model")
    add("--image-size", type=arguments.positive, metavar="N")
    _add_overwrite(parser)
    arguments.add_runtime_flags(parser)


def _export(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("model", metavar="MODEL", help=_MODEL)
    add("--format", default="savedmodel", choices=["savedmodel", "litert", "onnx", "html"])
    add("--out", required=True, metavar="PATH", help="a folder for savedmodel, otherwise a file")
    add("--int8", action="store_true", help="quantise a LiteRT file")
    add(
        "--preprocessing",
        action="store_true",
        help="resize and window inside an ONNX or LiteRT file",
    )
    add("--data", metavar="DATA", help="labelled images to check on (default: generated ones)")
    add("--overwrite", action="store_true", help="replace an earlier export")
    add("--description", default="", metavar="TEXT", help=_DESCRIPTION)
    add("--runtime", metavar="PATH", help="onnxruntime-web for html (default: download it once)")
    arguments.add_reading_flags(parser)


def _serve(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("model", metavar="MODEL", help=_MODEL)
    add("--host", default="127.0.0.1", help="any other needs a token in ZACH_KERAS_TOKEN")
    add("--port", type=int, default=8501, help="default: 8501")
    add("--name", default="model", help="as in /v1/models/NAME (default: model)")
    add("--description", default="", metavar="TEXT", help=_DESCRIPTION)


class Command(NamedTuple):
    """A command's line in the main help, its flags, and what its own `--help` shows."""

    summary: str
    add_flags: Callable[[argparse.ArgumentParser], None]
    examples: Sequence[str]
    common: Sequence[str] = ()


_TABLE_FLAGS = ("--label-column", "--group-by", "--task", "--skip-bad")
_GOAL_FLAGS = ("--positive-class", "--sensitivity", "--specificity", "--prevalence")
COMMANDS = {
    "inspect": Command(
        "show how a data set is read, and what in it could mislead",
        _inspect,
        ["./images", "labels.csv --label-column diagnosis --group-by patient_id --out checked"],
        (*_TABLE_FLAGS, "--path-column", "--image-root"),
    ),
    "train": Command(
        "train a model, and report on held-out images",
        _train,
        [
            "./images --out run",
            "labels.csv --label-column diagnosis --group-by patient_id --folds 5 --out run",
            "labels.csv --positive-class malignant --sensitivity 0.9 --out run",
            "labels.csv --site hospital --covariates age,sex --out run",
        ],
        (*_TABLE_FLAGS, "--folds", "--site", "--positive-class", "--sensitivity"),
    ),
    "review": Command(
        "find wrong labels and the images to label next, on a page that edits them",
        _review,
        ["run --out review", "run unlabelled/ --out review"],
        ("--image-root",),
    ),
    "predict": Command(
        "classify images into a CSV file",
        _predict,
        ["run/model.keras new/ --out predictions.csv"],
        ("--skip-bad",),
    ),
    "evaluate": Command(
        "score a model on labelled images",
        _evaluate,
        ["run/model.keras other-clinic.csv --subgroup sex --out external"],
        ("--label-column", "--group-by", "--rename-label", "--skip-bad"),
    ),
    "compare": Command(
        "test the differences between runs, or between a run and readers",
        _compare,
        ["run1 run2 run3 --out compared", "run --reader 'BIRADS>=4a' --out compared"],
    ),
    "calibrate": Command(
        "calibrate a model and choose its threshold on new images",
        _calibrate,
        ["run/model.keras local/ --positive-class malignant --sensitivity 0.9 --out local.keras"],
        _GOAL_FLAGS,
    ),
    "adapt": Command(
        "fit a model to another site, from its images without labels",
        _adapt,
        ["run/model.keras other-clinic/ --out adapted.keras"],
    ),
    "explain": Command(
        "draw heat maps over images", _explain, ["run/model.keras new/ --out heat-maps"]
    ),
    "probe": Command("measure how much layout matters in a data set", _probe, ["./images"]),
    "export": Command(
        "write a SavedModel, a LiteRT or ONNX file, or an offline page",
        _export,
        [
            "run/model.keras --out served/1",
            "run/model.keras --format onnx --out model.onnx",
            "run/model.keras --format html --out model.html --description 'Blood cells'",
        ],
    ),
    "serve": Command(
        "answer over HTTP, as TF Serving does, and with a page to try it",
        _serve,
        ["run/model.keras --port 8501"],
    ),
    "doctor": Command(
        "print versions and devices, and check that training works", lambda parser: None, [""]
    ),
}


class _Version(argparse.Action):
    def __call__(self, parser: argparse.ArgumentParser, *_: object) -> None:
        # Run as a file, since importing the package would load Keras.
        module = runpy.run_path(str(Path(__file__).parents[1] / "zach_keras/version.py"))
        print(f"zach-keras {module['__version__']}")
        parser.exit()


def parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser("zach-keras", description=__doc__)
    parser.add_argument("--version", action=_Version, nargs=0, help="show the version and exit")
    commands = parser.add_subparsers(
        dest="command", required=True, metavar="COMMAND", parser_class=CommandParser
    )
    for name, (summary, add_flags, examples, common) in COMMANDS.items():
        description = f"{summary[0].upper()}{summary[1:]}."
        command = commands.add_parser(
            name, help=summary, description=description, examples=examples, common=common
        )
        add_flags(command)
    return parser


def main(argv: Sequence[str] | None = None) -> int:
    args = parser().parse_args(argv)

    def work() -> int | None:
        from . import commands

        return getattr(commands, args.command)(args)

    args.model_process = None
    if args.command == "predict" and "keras" not in sys.modules:
        with ModelProcess(args.model) as args.model_process:
            return run_command(work, keras=False)
    return run_command(work, keras=args.command != "inspect")
