"""The step between two runs: which labels to check, and which images to label next."""

import contextlib
import dataclasses
from collections.abc import Sequence
from pathlib import Path
from typing import Any, cast

import keras
import numpy as np
import pandas as pd

from ..data.copies.search import Copies
from ..data.covariates import header_in
from ..data.dataset import Split
from ..data.kept_splits import TRAINING
from ..errors import arg
from ..evaluation import review as ranking
from ..files import PathLike, read_csv, write_csv
from ..inference.answers import answers_of
from ..learners.second_opinion import fixed_features, out_of_fold_outputs
from ..models.signature import image_model_of, signature_of
from ..models.trained import load_model
from ..notes import Note
from ..notes import rounds as say
from ..outputs import check_replaceable, replacing
from ..reporting.review_page import in_words
from ..runs.earlier_run import EarlierRun, Recognised
from ..runs.ledger import OFFERED_FILE, Ledger
from ..sources.columns import SITE, header_key
from ..tasks import Task
from ..text import spelling_key
from ..training.symmetry import SYMMETRIES
from .predict import outputs_of_model
from .review_data import labelled_data, unlabelled_data, worth_offering
from .review_output import CHECKED_COLUMN, Listed, make_page

MOST_OFFERED = 300


@dataclasses.dataclass(frozen=True)
class Review:
    """What `review` lists.

    Attributes:
        suspects: The images whose labels are probably wrong, from the most doubtful.
        next: The images to label next, from the most useful.
        notes: What the user should know, such as which files were passed over.
    """

    suspects: list[str]
    next: list[str]
    notes: list[Note]


def review(
    run: Any,
    unlabelled: Any = None,
    out: PathLike | None = None,
    *,
    site: str | None = None,
    overwrite: bool = False,
    **load_options: Any,
) -> Review:
    """List a run's doubtful labels and the images to label next, on a page that edits labels.

    The run's folder records which images were offered, so that `train` never tests on them.

    Args:
        run: A folder that `train` wrote, or what `train` returned.
        unlabelled: Files, folders or tables of images, beside the data's rows with a blank label.
        out: A folder for `review.html` and `next.csv`.
        site: The column of sites, within which labels are ranked. Default: the run's, or one that
            is called site, hospital or the like.
        overwrite: Replace those files even if they have been edited.
        **load_options: For reading `unlabelled`, as for `predict`. `image_root` also finds the
            run's own images after a move.

    Example:
        >>> import keras, pandas as pd
        >>> for row, image in enumerate(images):
        ...     keras.utils.save_img(f"{row}.png", image, scale=False)
        >>> table = pd.DataFrame({"path": [f"{row}.png" for row in range(24)], "label": labels})
        >>> run = zk.train(table[:-3], "run", model="logreg")
        >>> sorted(zk.review(run, table.path[-3:], out="review").next)
        ['21.png', '22.png', '23.png']
    """
    earlier = EarlierRun.open(run)
    files = [] if out is None else [Path(out, "review.html"), Path(out, "next.csv")]
    for file in files:
        check_replaceable(file, overwrite)
    model = load_model(earlier.folder)
    signature = signature_of(model)
    dataset = labelled_data(earlier, signature, load_options)
    labelled = dataset.merged().split("train")
    found = earlier.recognised(Ledger.of([labelled], dataset.target), dataset)
    views = SYMMETRIES[cast(dict, earlier.record["plan"]).get("symmetry", "none")]
    features = fixed_features(labelled.images, views)

    outputs = out_of_fold_outputs(features, _with_copies_joined(labelled), dataset.target)
    outputs = _with_runs_answers(outputs, earlier, found, signature.task, dataset.target)
    suspects = _suspects(labelled, dataset.target, outputs, site or earlier.site)

    sources = _as_list(unlabelled)
    pool, pool_notes = unlabelled_data(dataset, sources, signature, load_options)
    notes, offered = pool_notes, Listed(labelled.take([]), [])
    if pool:
        held_out = (found.known > TRAINING) & (not (earlier.folds or earlier.site))
        verbose = bool(load_options.get("verbose"))
        offered, more = _to_label(model, pool, labelled, held_out, features, views, verbose)
        notes += [*more, *_record_offer(earlier, offered.split)]
    if files:
        page, table = make_page(earlier, dataset, signature, suspects, offered, notes)
        with replacing(files[0], overwrite), replacing(files[1], overwrite):
            page.write(files[0])
            write_csv(files[1], list(table.columns), table.itertuples(index=False))
    return Review(suspects.split.names(), offered.split.names(), notes)


def _as_list(sources: Any) -> list[Any]:
    if sources is None:
        return []
    return list(sources) if isinstance(sources, list | tuple | pd.Series) else [sources]


def _with_copies_joined(labelled: Split) -> Split:
    """Keep copies in one fold, or each would vouch for the other's label."""
    joined = Copies.find({"labelled": labelled}).joined("labelled")
    is_mostly_one = joined.groups is not None and (
        2 * pd.Series(joined.groups).value_counts().max() > len(labelled)
    )
    return labelled if is_mostly_one else joined


def _with_runs_answers(
    outputs: np.ndarray, run: EarlierRun, found: Recognised, models_task: Task, task: Task
) -> np.ndarray:
    """Average in the answers of the run's own models, for the images that those were tested on."""
    if models_task.names != task.names:
        return outputs
    try:
        table = read_csv(run.folder / "predictions.csv").drop_duplicates("path", keep=False)
        answers = models_task.weighted(answers_of(models_task).parsed(table)[1])
    except (OSError, ValueError, KeyError):  # The file has been edited, and the head serves alone.
        return outputs
    names = run.ledger.table.name.to_numpy()[found.entries]
    rows = pd.Index(table.path).get_indexer(names)
    was_tested = (found.entries >= 0) & (found.parts > TRAINING) & (rows >= 0)
    outputs = outputs.copy()
    outputs[was_tested] = (outputs[was_tested] + answers[rows[was_tested]]) / 2
    return outputs


def _suspects(labelled: Split, task: Task, outputs: np.ndarray, site: str | None) -> Listed:
    usual = (header for header in labelled.columns if SITE.fullmatch(header_key(header)))
    header = header_in(labelled.columns, site, arg("site")) if site else next(usual, None)
    blank = np.full(len(labelled), "")
    sites = np.asarray(labelled.columns.get(header or "", blank))
    rows = ranking.suspects(task, labelled.labels, outputs, np.array([*map(spelling_key, sites)]))
    rows = rows[np.asarray(labelled.columns.get(CHECKED_COLUMN, blank))[rows] == ""]
    rows = rows[: ranking.most_suspects(len(labelled))]
    return Listed(labelled.take(rows), in_words(task, outputs[rows]), sites[rows].tolist())


def _to_label(
    model: keras.Model,
    pool: Split,
    labelled: Split,
    held_out: np.ndarray,
    features: np.ndarray,
    views: Sequence[int],
    verbose: bool,
) -> tuple[Listed, list[Note]]:
    """Rank the pool by the model's answers for the images alone: it may lack the covariates."""
    signature, image_model = signature_of(model), image_model_of(model)
    task = signature_of(image_model).task
    outputs = outputs_of_model(image_model, pool.images, verbose)
    order = ranking.most_useful_first(
        task, outputs, lambda: (features[~held_out], fixed_features(pool.images, views))
    )
    # Copies are searched for among the best alone, and further down only if too few are left.
    depth = 2 * MOST_OFFERED
    while True:
        kept, notes = worth_offering(pool.take(order[:depth]), labelled, held_out, signature)
        if len(kept) >= MOST_OFFERED or depth >= len(order):
            break
        depth *= 4
    rows = order[kept[:MOST_OFFERED]]
    return Listed(pool.take(rows), in_words(task, task.weighted(outputs[rows]))), notes


def _record_offer(run: EarlierRun, offered: Split) -> list[Note]:
    if not offered:
        return []
    ledger = Ledger.joined([*filter(None, [run.offered]), Ledger.of([offered])])
    ledger = ledger.take(np.flatnonzero(~ledger.table.duplicated(["name", "digest"])))
    with contextlib.suppress(OSError):
        ledger.write(run.folder / OFFERED_FILE)
        return []
    return [say.offer_unrecorded()]
