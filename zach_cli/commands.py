"""Each command: call the library, and print. Each imports its own part, since all take seconds."""

import dataclasses
import shlex
import sys
from argparse import Namespace
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from zach_keras.errors import InputError
from zach_keras.files import ensure_writable, write_json
from zach_keras.notes import Note
from zach_keras.outputs import check_replaceable, is_replaceable, replacing
from zach_keras.version import FORMAT_VERSION

from . import arguments

_GOAL = ("positive_class", "sensitivity", "specificity", "prevalence")


def _pick(args: Namespace, *names: str) -> dict[str, Any]:
    return {name: getattr(args, name) for name in names}


def _tell(notes: Sequence[Note]) -> None:
    for note in notes:
        print(note.abridged(20), file=sys.stderr)


def inspect(args: Namespace) -> None:
    from zach_keras.reporting.inspection_page import classes_table
    from zach_keras.workflows.inspect import inspect

    options = _pick(args, "image_size", "overwrite") | arguments.reading_from(args)
    inspection = inspect(args.data, args.out, verbose=True, **options)
    print(inspection)
    if len(inspection.splits) > 1:
        dataclasses.replace(classes_table(inspection), title="Classes by split").show()
    if args.out:
        print(f"\nPage: {Path(args.out) / 'inspection.html'}")
        print(f"To correct and give back: {Path(args.out) / 'manifest.csv'}")


def train(args: Namespace) -> None:
    from zach_keras.reporting.score_tables import subgroup_tables
    from zach_keras.reporting.terminal import result_lines
    from zach_keras.training.recipes import RECIPES
    from zach_keras.workflows.train import train

    if ":" in (args.model or ""):  # As `python -m` would, find a module in the current folder.
        sys.path.append(str(Path.cwd()))
    trained = train(
        args.data,
        args.out,
        recipe=RECIPES[args.recipe].overridden(
            **_pick(args, "batch_size", "symmetry", "mixup"), **arguments.jitter_from(args)
        ),
        options=dict(args.option),
        runtime=arguments.runtime_from(args),
        verbose=True,
        **_pick(args, "model", "epochs", "learning_rate", "seed", "image_size", "init", "weights"),
        **_pick(args, "folds", "test_share", "subgroup", "threshold", "calibrate", *_GOAL),
        **_pick(args, "teacher", "unlabelled", "shareable", "overwrite"),
        **_pick(args, "covariates", "site", "learning_curve", "after"),
        **arguments.reading_from(args),
    )
    if trained is None:  # Only the chief of a cluster reports.
        return
    report = trained.assessment
    asked_for_rule = any(_pick(args, "threshold", "calibrate", *_GOAL).values())
    print("", *result_lines(report, with_rule=asked_for_rule), sep="\n")
    for table in subgroup_tables(report):
        table.show()
    print(f"Model:  {trained.out / 'model.keras'}\nReport: {trained.out / 'report.html'}")
    if report.split.files is not None:
        print(f"Labels: zach-keras review {shlex.quote(str(trained.out))} --out review")


def review(args: Namespace) -> None:
    from zach_keras.workflows.review import review

    options = _pick(args, "site", "overwrite") | arguments.reading_from(args)
    listed = review(args.run, args.unlabelled, args.out, verbose=True, **options)
    _tell(listed.notes)
    print(f"Labels to check: {len(listed.suspects)}")
    print(f"To label next:   {len(listed.next)}, also in {Path(args.out, 'next.csv')}")
    print(f"Page:            {Path(args.out, 'review.html')}")
    print(f"Save its manifest.csv, and train on that with --after {args.run}.")


def predict(args: Namespace) -> None:
    from zach_keras.inference.predictions import embeddings_suffix
    from zach_keras.workflows.predicting import predict_with

    if Path(args.out).is_dir() or Path(args.out).suffix.lower() not in ("", ".csv", ".txt"):
        raise InputError(f"--out must name a .csv file, not {args.out}.")
    outputs = [Path(path).resolve() for path in (args.out, args.embeddings) if path]
    if len(set(outputs)) < len(outputs):
        raise InputError(f"--out and --embeddings both name {args.out}. Give each its own file.")
    check_replaceable(args.out, args.overwrite)
    if args.embeddings:
        embeddings_suffix(args.embeddings)
        check_replaceable(args.embeddings, args.overwrite)
    if (model := args.model_process) is None:
        from zach_keras.workflows.predict import LoadedModel

        model = LoadedModel(args.model)
    predictions = predict_with(
        model, args.images, bool(args.embeddings), verbose=True, **arguments.reading_from(args)
    )
    _tell(predictions.notes)
    predictions.write_csv(args.out, details=args.details, overwrite=args.overwrite)
    print(f"Wrote {args.out}: {predictions.tally()}.")
    if predictions.unfamiliar is not None:
        print(f"Unfamiliar images: {predictions.unfamiliar.sum()} of {len(predictions.paths)}.")
    elif args.details:
        print("This model holds no statistics of its training images, so unfamiliar is blank.")
    if args.embeddings:
        predictions.write_embeddings(args.embeddings, overwrite=args.overwrite)
        print(f"Wrote {args.embeddings}.")


def _evaluation_files(args: Namespace) -> list[Path]:
    """The page, the record, the predictions and the columns. They avoid a run's files."""
    out, data = Path(args.out), Path(args.data).resolve()
    table = out / "predictions.csv"
    kept = (out / "run.json").exists() or not (args.overwrite or is_replaceable(table))
    if kept or table.resolve() == data:
        table = out / "evaluation-predictions.csv"
    if table.resolve() == data:
        raise InputError(f"The predictions would replace {args.data}. Choose another --out.")
    files = [
        out / "evaluation.html",
        out / "evaluation.json",
        table,
        out / "evaluation-columns.csv",
    ]
    for file in files:
        check_replaceable(file, args.overwrite)
    return files


def evaluate(args: Namespace) -> None:
    from zach_keras.runs.record import without_nan
    from zach_keras.runs.train_folder import FIGURES
    from zach_keras.workflows.evaluate import evaluate

    files = _evaluation_files(args) if args.out else []
    assessment = evaluate(
        args.model,
        args.data,
        **_pick(args, "split", "subgroup", "robustness"),
        verbose=True,
        **arguments.reading_from(args),
    )
    _tell(assessment.notes)
    for scores_table in assessment.tables(intervals=False):
        scores_table.show()
    print("", *assessment.rule, *assessment.cautions(), sep="\n")
    if files:
        page, record, table, columns = files
        assessment.write_report(page, args.shareable, args.overwrite)
        assessment.write_predictions(table, args.overwrite)
        assessment.write_columns(columns, args.overwrite)
        in_run = (Path(args.out) / "run.json").exists()
        assessment.write_figures(
            Path(args.out, "evaluation-figures" if in_run else FIGURES), args.overwrite
        )
        scores = {
            "format_version": FORMAT_VERSION,
            **assessment.as_dict(),
            "task": assessment.task.name,
            "class_names": assessment.class_names,
            **{key: getattr(assessment, key) for key in ("positive_class", "prevalence", "notes")},
            "predictions": table.name,
            "columns": columns.name,
        }
        with replacing(record, args.overwrite):
            write_json(record, without_nan(scores))
        print(f"\nReport:      {page}\nPredictions: {table}")


def compare(args: Namespace) -> None:
    from zach_keras.workflows.compare import compare

    comparison = compare(args.runs, **_pick(args, "out", "reader", "overwrite"))
    _tell(comparison.notes)
    for table in comparison.tables():
        table.show()
    print(f"\nPage: {Path(args.out, 'comparison.html')}")


def _model_out(args: Namespace) -> Path:
    if (out := Path(args.out)).suffix != ".keras" or out.is_dir():
        raise InputError(f"--out must name a .keras file, not {out}.")
    if out.exists() and not args.overwrite:
        raise InputError(f"{out} exists. Choose another --out, or replace it with --overwrite.")
    ensure_writable(out.parent)
    return out


def adapt(args: Namespace) -> None:
    from zach_keras.models.trained import save_model
    from zach_keras.workflows.adapt import adapt

    out = _model_out(args)
    save_model(adapt(args.model, args.images, verbose=True, **arguments.reading_from(args)), out)
    print(f"Wrote {out}.")


def calibrate(args: Namespace) -> None:
    from zach_keras.models.signature import signature_of
    from zach_keras.models.trained import save_model
    from zach_keras.workflows.calibrate import calibrate

    out = _model_out(args)
    options = _pick(args, *_GOAL) | arguments.reading_from(args)
    model = calibrate(args.model, args.data, verbose=True, **options)
    save_model(model, out)
    print(f"Wrote {out}.", *signature_of(model).rule_in_words(), sep="\n")
    print("To measure it, run zach-keras evaluate on other images than these.")


def explain(args: Namespace) -> None:
    from zach_keras.workflows.explain import explain

    options = _pick(args, "class_name", "method", "overwrite") | arguments.reading_from(args)
    explanations, notes = explain(args.model, args.images, args.out, verbose=True, **options)
    _tell(notes)
    for item in explanations:
        print(f"{item.path}: {item.label} ({item.probability:.2f}) -> {item.picture}")
        for rank, (name, probability) in enumerate(item.ranking[:5], 1):
            print(f"  {rank}. {name} ({probability:.2f} alone)")


def probe(args: Namespace) -> None:
    from zach_keras.reporting import style
    from zach_keras.reporting.model_figures import probe_figure
    from zach_keras.runs.record import without_nan
    from zach_keras.workflows.probe import probe

    runtime = arguments.runtime_from(args)
    out = ensure_writable(args.out) if runtime.devices().is_chief else None
    for name in ("probe.png", "probe.json") if out else ():
        check_replaceable(Path(args.out, name), args.overwrite)
    layout = probe(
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
    with replacing(out / "probe.png", args.overwrite) as picture:
        style.save(probe_figure(layout), picture)
    record = {f.name: getattr(layout, f.name) for f in dataclasses.fields(layout)}
    del record["examples"]
    with replacing(out / "probe.json", args.overwrite) as file:
        write_json(file, without_nan(record))
    print(
        f"Balanced accuracy on {layout.images} images, out of fold, with 95% intervals",
        f"  intact      {layout.intact}",
        f"  shuffled    {layout.shuffled}",
        f"  difference  {layout.difference}",
        layout.conclusion,
        f"Recommended: zach-keras train DATA --out run {layout.flags}",
        f"Picture: {out / 'probe.png'}",
        sep="\n",
    )


def export(args: Namespace) -> None:
    from zach_keras.evaluation.metrics import TITLES
    from zach_keras.workflows.export import export

    done = export(
        args.model,
        args.out,
        args.format,
        **_pick(args, "int8", "preprocessing", "data", "overwrite", "description", "runtime"),
        **arguments.reading_from(args),
    )
    _tell(done.notes)
    kind = "" if args.data else "generated "
    print(f"Wrote {args.out}, and checked it against the Keras model.")
    print(f"  difference  {done.difference:.1e} at most, on {done.images} {kind}images")
    print(f"  size        {done.size_bytes / 1000:,.0f} KB")
    print(f"  latency     {done.latency_ms:.2f} ms for one image")
    for name, (before, after) in done.scores.items():
        print(f"  {TITLES[name]:12}{after:.3f} (Keras model: {before:.3f})")
    if args.int8 and not done.scores:
        print("Give --data to measure what int8 costs in score.")
    print(done.rule)
    if done.client:
        print(f"To try it: python {done.client} IMAGE...")
    else:
        print("To try it, open the file in a browser. It needs no network.")


def serve(args: Namespace) -> None:
    from zach_keras.serving.run import serve

    serve(args.model, args.host, args.port, args.name, args.description)


def doctor(args: Namespace) -> int:
    from zach_keras.workflows import doctor as checks

    failed = False
    for line in checks.doctor():
        print(line, flush=True)
        failed |= checks.FAILED in line
    return int(failed)
