"""Each command: call the library, and print."""

import collections
import dataclasses
import sys
from argparse import Namespace
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import zach_keras as zk
from zach_keras.data.summary import abridged
from zach_keras.evaluation.assessment import Assessment
from zach_keras.files import ensure_writable, write_json
from zach_keras.inference.predictions import check_embeddings_path, check_predictions_path
from zach_keras.reporting import model_report, style
from zach_keras.reporting.inspection_page import classes_table
from zach_keras.reporting.model_figures import probe_figure
from zach_keras.runs.folder import without_nan

from . import arguments


def _pick(args: Namespace, *names: str) -> dict[str, Any]:
    return {name: getattr(args, name) for name in names}


def _tell(notes: Sequence[str]) -> None:
    for note in notes:
        print(abridged(note, 20), file=sys.stderr)


def _show(assessment: Assessment, floor: Assessment | None = None) -> None:
    model_report.overall_table(assessment, floor).show()
    model_report.class_table(assessment, intervals=False).show()
    for caution in model_report.cautions(assessment, floor):
        print(caution)


def inspect(args: Namespace) -> None:
    reading = arguments.reading_from(args)
    found = zk.inspect(args.data, args.out, image_size=args.image_size, verbose=True, **reading)
    print(found)
    if len(found.splits) > 1:
        dataclasses.replace(classes_table(found), title="Classes by split").show()
    if args.out:
        print(f"\nPage: {Path(args.out) / 'inspection.html'}")


def train(args: Namespace) -> None:
    if ":" in (args.model or ""):  # As `python -m` would, find a module in the current folder.
        sys.path.append(str(Path.cwd()))
    trained = zk.train(
        args.data,
        args.out,
        recipe=zk.RECIPES[args.recipe].replace(**_pick(args, "batch_size", "symmetry", "mixup")),
        options=dict(args.option),
        runtime=arguments.runtime_from(args),
        verbose=True,
        **_pick(args, "model", "epochs", "learning_rate", "seed", "image_size", "init", "weights"),
        **_pick(args, "folds", "test_share", "positive_class", "threshold"),
        **_pick(args, "shareable", "overwrite"),
        **arguments.reading_from(args),
    )
    if trained:
        _show(trained.assessment, trained.floor)
        print(f"\nModel:  {trained.out / 'model.keras'}\nReport: {trained.out / 'report.html'}")


def predict(args: Namespace) -> None:
    if Path(args.out).is_dir() or Path(args.out).suffix.lower() not in ("", ".csv", ".txt"):
        raise zk.InputError(f"--out must name a .csv file, not {args.out}.")
    outputs = [Path(path).resolve() for path in (args.out, args.embeddings) if path]
    if len(set(outputs)) < len(outputs):
        raise zk.InputError(f"--out and --embeddings both name {args.out}. Give each its own file.")
    check_predictions_path(args.out, args.overwrite)
    if args.embeddings:
        check_embeddings_path(args.embeddings, args.overwrite)
    found = zk.predict(
        args.model,
        args.images,
        embeddings=bool(args.embeddings),
        verbose=True,
        **arguments.reading_from(args),
    )
    _tell(found.notes)
    found.write_csv(args.out, overwrite=True)
    counts = ", ".join(f"{n} {name}" for name, n in collections.Counter(found.labels).most_common())
    print(f"Wrote {args.out}: {counts}.")
    if args.embeddings:
        found.write_embeddings(args.embeddings, overwrite=True)
        print(f"Wrote {args.embeddings}.")


def evaluate(args: Namespace) -> None:
    out = ensure_writable(args.out) if args.out else None
    assessment = zk.evaluate(
        args.model, args.data, split=args.split, verbose=True, **arguments.reading_from(args)
    )
    _tell(assessment.notes)
    _show(assessment)
    if out:
        model_report.write_report(out / "evaluation.html", assessment, shareable=args.shareable)
        write_json(out / "evaluation.json", without_nan(assessment.as_dict()))
        print(f"\nReport: {out / 'evaluation.html'}")


def explain(args: Namespace) -> None:
    options = _pick(args, "class_name", "method") | arguments.reading_from(args)
    explanations, notes = zk.explain(args.model, args.images, args.out, verbose=True, **options)
    _tell(notes)
    for item in explanations:
        print(f"{item.path}: {item.label} ({item.probability:.2f}) -> {item.picture}")


def probe(args: Namespace) -> None:
    runtime = arguments.runtime_from(args)
    out = ensure_writable(args.out) if runtime.devices().is_chief else None
    found = zk.probe(
        args.data,
        args.seed,
        epochs=args.epochs,
        runtime=runtime,
        verbose=bool(out),
        size=args.image_size,
        **arguments.reading_from(args),
    )
    if out is None:
        return
    style.save(probe_figure(found), out / "probe.png")
    record = {f.name: getattr(found, f.name) for f in dataclasses.fields(found)}
    del record["examples"]
    write_json(out / "probe.json", without_nan(record))
    print(
        f"Balanced accuracy on {found.images} images, out of fold, with 95% intervals",
        f"  intact      {found.intact}",
        f"  shuffled    {found.shuffled}",
        f"  difference  {found.difference}",
        found.conclusion,
        f"Recommended: zach-keras train DATA --out run {found.flags}",
        f"Picture: {out / 'probe.png'}",
        sep="\n",
    )


def export(args: Namespace) -> None:
    done = zk.export_model(
        args.model,
        args.out,
        args.format,
        **_pick(args, "int8", "data", "overwrite"),
        **arguments.reading_from(args),
    )
    _tell(done.notes)
    kind = "" if args.data else "generated "
    print(f"Wrote {args.out}, and loaded it in its runtime.")
    print(f"  difference  {done.difference:.1e} at most, on {done.images} {kind}images")
    print(f"  size        {done.size_bytes / 1000:,.0f} KB")
    print(f"  latency     {done.latency_ms:.2f} ms for one image")
    if done.macro_f1:
        print(f"  macro-F1    {done.macro_f1[1]:.3f} (Keras model: {done.macro_f1[0]:.3f})")
    elif args.int8:
        print("Give --data to measure what int8 costs in macro-F1.")
