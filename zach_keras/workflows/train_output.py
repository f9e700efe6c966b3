"""What a finished training run records, and the files of its folder."""

import dataclasses
from collections.abc import Mapping
from pathlib import Path
from typing import Any, cast

from ..evaluation import kept_protocols as kept
from ..evaluation.assessment import plain
from ..files import digest
from ..models.trained import save_model
from ..reporting.model_card import write_model_card
from ..reporting.model_report import Report, Training
from ..runs import fingerprints
from ..runs.ledger import OFFERED_FILE, SPLITS_FILE
from ..runs.record import make_record, versions, write_record
from ..runs.train_folder import FIGURES, staged_files
from ..sources import manifest_file
from ..sources.manifest import Item
from ..training.checkpoint import write_history
from ..training.result import FitResult
from . import baseline
from .train_plan import Plan
from .verify import verify_saved


def write_run(stage: Path, plan: Plan, fitted: FitResult, report: Report) -> None:
    config, dataset, training = (
        plan.config,
        plan.inspection.dataset,
        cast(Training, report.training),
    )
    learned = [training.train, *([plan.pool.split] if plan.pool else [])]
    learned += [plan.point.validation] if plan.point.validation else []
    before = (fingerprints.beside(source, model) for _, source, model in plan.ancestors())
    fingerprints.write(stage, digest(plan.settings), learned, list(filter(None, before)))
    plan.round.ledger.write(stage / SPLITS_FILE)
    if plan.round.offered:
        plan.round.offered.write(stage / OFFERED_FILE)
    _write_manifest(stage / manifest_file.NAME, plan)
    save_model(fitted.model, stage / "model.keras")
    verify_saved(stage / "model.keras", fitted, plan.protocol.tested)
    write_history(stage / "history.csv", fitted.history)
    report.write_report(stage / "report.html", config.shareable, overwrite=True)
    report.write_predictions(stage / "predictions.csv", overwrite=True)
    report.write_columns(stage / "columns.csv", overwrite=True)
    report.write_figures(stage / FIGURES, overwrite=True)
    if report.folds is not None:
        report.write_review(stage / "review.csv")
    write_model_card(stage / "model-card.md", report)
    recipe = plan.learner.recipe
    record = make_record("train", dataset, recipe, config.seed, plan.settings, fitted, report)
    record["arguments"], record["data"] = config.as_json(), plan.inspection.as_dict()
    record["rule"], record["floor"] = list(report.rule), plain(training.baseline.scores)
    record["model_bytes"] = (stage / "model.keras").stat().st_size
    record["files"] = staged_files(stage)
    write_record(stage / "run.json", record)


def _write_manifest(path: Path, plan: Plan) -> None:
    """Write the manifest with the split that was used, and with a mark on each chosen item."""
    manifest, folds = plan.inspection.dataset.manifest, plan.config.folds
    if manifest is None:
        return
    entries = plan.round.ledger.table[["part", "chosen"]].to_numpy()
    parts, chosen = dict[tuple[str, str], int](), set[Item]()
    for items, (part, is_chosen) in zip(plan.round.items, entries, strict=False):
        parts |= {item.key: part for item in items}
        chosen |= set(items) if is_chosen else set()
    # A column `fold` with just these folds is written again. Any other stays beside them.
    replaced = (
        "fold" if folds and (kept.own_folds(plan.inspection.dataset, folds) > 0).any() else ""
    )

    def marked(item: Item) -> Item:
        columns = {header: cell for header, cell in item.columns.items() if header != replaced}
        mark = {kept.CHOSEN_COLUMN: kept.BY_MODEL} if item in chosen else {}
        return dataclasses.replace(item, columns=columns | mark)

    manifest = dataclasses.replace(manifest, items=list(map(marked, manifest.items)))
    if plan.config.site:
        manifest_file.write_manifest(path, manifest)
    elif folds:
        numbers = {key: part or "" for key, part in parts.items()}
        manifest_file.write_manifest(path, manifest, dict.fromkeys(parts, ""), numbers)
    else:
        names = {part: name for name, part in kept.parts_by_split(plan.inspection.dataset).items()}
        manifest_file.write_manifest(path, manifest, {key: names[p] for key, p in parts.items()})


def describe(plan: Plan, fitted: FitResult) -> dict[str, str]:
    """Put the run's settings in words, by topic."""

    def listing(values: Mapping[str, Any]) -> str:
        return ", ".join(f"{name.replace('_', ' ')} {value}" for name, value in values.items())

    recipe, train, task = plan.learner.recipe, plan.protocol.folds[-1].train, plan.signature.task
    shape = " x ".join(map(str, filter(None, train.images.shape[1:])))
    is_balanced = recipe.balanced and task.balanced_by(train.labels).any()
    balanced = f" Rare {task.noun} were shown as often as common ones." if is_balanced else ""
    side = baseline.LARGEST_SIDE[train.kind.axes]
    return {
        "Model": f"{fitted.signature.model}, {fitted.model.count_params():,} parameters",
        "Started from": fitted.weights,
        "Images": f"{len(train)}, at {shape}.{balanced}",
        "Recipe": f"{recipe.name}: {listing(fitted.plan)}, seed {plan.config.seed}",
        "Linear baseline": f"up to {baseline.MOST_IMAGES} training images, at up to {side} px",
        "Run": f"{listing(fitted.runtime)}, {fitted.seconds:.0f} s",
        "Versions": listing(versions()),
        "Data checksum": plan.inspection.dataset.checksum,
    }
