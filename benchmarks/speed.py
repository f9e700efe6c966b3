"""Time our models against plain versions. Each has its own process, and they take turns."""

import argparse
import os
import shlex
import sys
from collections.abc import Sequence
from pathlib import Path

from zach_cli import arguments
from zach_cli.process import run_command

from .contenders.works import MODELS, WORKS


def parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser("python -m benchmarks.speed", description=__doc__)
    add = parser.add_argument
    add("--model", nargs="+", default=MODELS, choices=MODELS)
    add("--rounds", type=arguments.positive, default=7, metavar="N", help="turns each (default: 7)")
    add("--seconds", type=float, default=1.0, metavar="S", help="of a turn, at least (default: 1)")
    add(
        "--backend",
        choices=["tensorflow", "jax"],
        default="tensorflow",
        help="jax times model.fit in each precision, without rivals, and needs no TensorFlow",
    )
    add("--host", action="store_true", help="instead, time the GPU's loop without its model")
    add(
        "--end-to-end",
        metavar="DATA",
        help="instead, time the five-seed benchmark on DATA from start to exit, against one stock "
        "seed times five",
    )
    add(
        "--against",
        metavar="CHECKOUT",
        help="with --end-to-end: time zach-keras train and predict against another checkout's",
    )
    add(
        "--files",
        type=arguments.positive,
        default=5000,
        metavar="N",
        help="for --against to predict",
    )
    add(
        "--times",
        type=arguments.positive,
        default=1,
        metavar="N",
        help="for --against: train on N times as many images, which are mosaics of DATA's",
    )
    add(
        "--train-flags",
        type=shlex.split,
        default=[],
        metavar="FLAGS",
        help="for --against: time only train, with these flags, as in '--model auto'",
    )
    return parser


def measure(args: argparse.Namespace, plain: dict[str, str]) -> None:
    from zach_keras.errors import InputError

    from .measures import commands, host, on_jax, steps

    works = [work for work in WORKS if work.model in args.model]
    if args.backend == "jax":
        if args.end_to_end or not (trained := [work for work in works if work.recipe]):
            raise InputError("--backend jax times training steps: no commands, no frozen model.")
        for work in trained:
            on_jax.fit_table(work, args.rounds).show()
    elif args.host:
        host.host_time(args.rounds).show()
    elif args.against:
        if not args.end_to_end:
            raise InputError("--against needs a folder to train on: --end-to-end DATA.")
        data, other = Path(args.end_to_end), Path(args.against)
        commands.against(
            data, other, args.rounds, args.files, args.times, args.train_flags, plain
        ).show()
    elif args.end_to_end:
        commands.five_seeds(args.end_to_end, plain)
    else:
        for work in works:
            steps.compare(work, args.rounds, args.seconds, plain).show()


def main(argv: Sequence[str] | None = None) -> int:
    args = parser().parse_args(argv)
    plain = {**os.environ, "TF_FORCE_GPU_ALLOW_GROWTH": "true"}  # The contenders share a GPU.
    return run_command(lambda: measure(args, plain), args.backend)


if __name__ == "__main__":
    sys.exit(main())
