"""The ways to train, beside what a user would pick instead, on images at their own size."""

import argparse
import sys
from collections.abc import Sequence
from pathlib import Path

from zach_cli import arguments
from zach_cli.process import run_command

WAYS = ("default", "pretrained", "auto", "teacher", "probe", "resnet18")
OTHERS = ("teacher-alone", "self-taught", "one-site")
"""`--teacher auto` without `--unlabelled`, the reverse, and `--site-changes off`."""


def parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser("python -m benchmarks.native", description=__doc__)
    add = parser.add_argument
    add("data", nargs="*", metavar="FOLDER", help="with train, val and test images, or labels.csv")
    add(
        "--away",
        nargs=2,
        action="append",
        default=[],
        metavar=("HOME", "FOLDER"),
        help="train on the classes that HOME shares with another clinic's FOLDER, and score there",
    )
    add("--damage", action="store_true", help="also score under grain, blur, text, a frame...")
    add("--ways", nargs="+", choices=WAYS + OTHERS, default=WAYS)
    add("--seeds", type=arguments.seed, nargs="+", default=[3, 5, 7], metavar="N")
    add(
        "--shots",
        type=arguments.positive,
        nargs="+",
        default=[50, 25, 10],
        metavar="N",
        help="all ways get the most; the default and the probe get each (default: 50 25 10)",
    )
    add("--split", choices=["val", "test"], default="test", help="to score; develop on val")
    add("--out", default="results/native", metavar="DIR", help="finished runs there are kept")
    return parser


def measure(args: argparse.Namespace) -> None:
    from zach_keras.files import ensure_writable
    from zach_keras.reporting import style

    from .measures.native import OutsideStudy, Study
    from .summaries import native_tables

    out, outcomes = ensure_writable(args.out), []
    for source in args.data:
        study = Study(Path(source), args.split, out, args.damage)
        for shots in sorted(set(args.shots), reverse=True):
            curved = [way for way in args.ways if way in ("default", "probe")]
            for seed in args.seeds:
                ways = args.ways if shots == max(args.shots) else curved
                outcomes += [study.outcome(way, shots, seed) for way in ways]
    away = []
    for home, outside in args.away:
        study = OutsideStudy(Path(home), Path(outside), args.split, out)
        away += [study.outcome(way, max(args.shots), s) for s in args.seeds for way in args.ways]
    tables = native_tables.tables(outcomes, args.split) if outcomes else {}
    tables |= native_tables.damage_tables(outcomes) if args.damage and outcomes else {}
    tables |= native_tables.away_tables(away, args.split) if away else {}
    for name, table in tables.items():
        table.show()
        table.write(out, name)
    if outcomes and len(set(args.shots)) > 1:
        style.save(native_tables.shots_figure(outcomes), out / "shots.png")
    print(f"\nResults: {out}")


def main(argv: Sequence[str] | None = None) -> int:
    args = parser().parse_args(argv)
    if not args.data and not args.away:
        parser().error("give a FOLDER, or --away HOME FOLDER")
    return run_command(lambda: measure(args))


if __name__ == "__main__":
    sys.exit(main())
