"""Leaving each site out in turn, and checking that the sites can be compared."""

import dataclasses
import itertools
from collections.abc import Sequence

import numpy as np
import pandas as pd

from ..data.copies.search import Copies
from ..data.covariates import Covariate, header_in, is_missing
from ..data.dataset import Split
from ..errors import InputError, abbreviated, arg, counted, listed
from ..notes import Note
from ..notes import protocols as say
from ..tasks import Task
from ..text import spelling_key
from .protocols import EvaluationProtocol, Fold, patient_notes

MOST_SITES = 30
_LEAST_FILLED = 0.1
"""A site lacks a covariate if less than this share of its rows has a value that can be used."""
_MANY_VALUES = 10


def sites_of(split: Split, column: str) -> np.ndarray:
    """Read each image's site from a column. Spellings that differ only in form are one site."""
    cells = pd.Series(split.columns[header_in(split.columns, column, arg("site"))]).astype(str)
    if blank := list(itertools.compress(split.names(), cells.str.strip() == "")):
        heading = f"The column {column} gives no site for {counted(len(blank), 'image')}."
        raise InputError(listed(heading, blank, 10))
    sites = cells.groupby(cells.map(spelling_key)).transform("first").to_numpy(object)
    if not 1 < (count := len(set(sites))) <= MOST_SITES:
        raise InputError(f"{arg('site')} takes 2 to {MOST_SITES} sites, and {column} has {count}.")
    return sites


def leave_each_site_out(
    whole: Split,
    task: Task,
    sites: np.ndarray,
    copies: Copies | None = None,
    untested: np.ndarray | None = None,
) -> EvaluationProtocol:
    """Plan a fit without each site, and then a fit on all of them.

    No fit learns from a patient or a copy that its left-out site has. The `untested` rows are
    left out with their site, but not scored.
    """
    whole = dataclasses.replace(whole, paths=np.array(whole.names(), object))
    units = (copies or Copies.find({"train": whole})).joined("train").groups
    fits, notes = [], list[Note]()
    scored = np.arange(len(whole)) if untested is None else np.flatnonzero(~untested)
    tested = whole if len(scored) == len(whole) else whole.take(scored)
    for site in sorted(set(sites[scored])):
        is_here = sites == site
        is_shared = is_here if units is None else np.isin(units, units[is_here])
        train, rows = whole.take(np.flatnonzero(~is_shared)), np.flatnonzero(is_here[scored])
        shared = int(is_shared.sum() - is_here.sum())
        _check_training(task, train, site, shared)
        if shared:
            notes.append(say.shared_with_site(site, shared, whole.kind.name))
        if len(np.unique(tested.labels[rows], axis=0)) == 1:
            label = task.texts(tested.labels[rows[:1]])[0] or "no finding"
            notes.append(say.site_with_one_class(site, label))
        fits.append(Fold(train, rows, tested.take(rows)))
    notes += [say.saved_model_saw_all("site"), *patient_notes(tested)]
    method = f"{len(tested)} {whole.kind.name}s, each with its site left out of training"
    last = Fold(whole, np.arange(0), None)
    return EvaluationProtocol([*fits, last], tested, method, "left-out site", notes, sites[scored])


def _check_training(task: Task, train: Split, site: str, shared: int) -> None:
    """Raise unless a model can be trained without a site and the `shared` rows that go with it."""
    cause = ""
    if shared:
        cause = (
            f" It shares patients or copies with {counted(shared, train.kind.name)} at other "
            "sites, which are left out too. If the sites only number their patients alike, give "
            "each patient an id of their own."
        )
    if not len(train):
        raise InputError(f"With the site {site!r} left out, nothing is left to train on.{cause}")
    try:
        task.check_labels(train.labels)
    except InputError as error:
        raise InputError(f"With the site {site!r} left out: {error}{cause}") from error


def check_covariates(covariates: Sequence[Covariate], protocol: EvaluationProtocol) -> list[Note]:
    """Refuse a covariate that the training images or the tested ones lack, or that names the site.

    Its weight would say where an image came from, or would be learned from nothing. Return
    warnings on numbers that may be in another unit at some site.
    """
    tested, sites, notes = protocol.tested, protocol.sites, []
    for covariate in covariates:
        cells = np.asarray(tested.columns[covariate.name])
        if sites is not None:
            notes += _check_by_site(covariate, cells, sites)
            continue
        for role, split in (("training", protocol.folds[-1].train), ("tested", tested)):
            if is_missing(split.columns[covariate.name]).all():
                raise _refusal(covariate, f"is missing for all the {role} {tested.kind.name}s")
    return notes


def _refusal(covariate: Covariate, fault: str) -> InputError:
    return InputError(
        f"The covariate {covariate.name} {fault}, so its value cannot be measured. Correct the "
        f"table, or leave the column out of {arg('covariates')}."
    )


def _check_by_site(covariate: Covariate, cells: np.ndarray, sites: np.ndarray) -> list[Note]:
    codes, is_number = covariate.codes(cells), covariate.levels is None
    filled = ~np.isnan(codes) if is_number else ~is_missing(cells)
    names, notes = sorted(set(sites)), []
    for site in names:
        if (count := filled[sites == site].sum()) < _LEAST_FILLED * (sites == site).sum():
            rows = f" in all but {counted(count, 'row')}" if count else ""
            raise _refusal(covariate, f"is missing at the site {site!r}{rows}")
    if all(np.ptp(codes[filled & (sites == site)]) == 0 for site in names):
        raise _refusal(covariate, f"has one value at each site ({abbreviated(names, 5)})")
    for site in names:
        here, others = codes[filled & (sites == site)], codes[filled & (sites != site)]
        if not is_number:
            if np.isin(here, others[others >= 0]).mean() < _LEAST_FILLED:
                own = sorted(set(map(str, cells[filled & (sites == site)])))
                fault = f"has categories at the site {site!r} that no other site has"
                raise _refusal(covariate, f"{fault} ({abbreviated(own, 5)})")
        elif len(set(others)) <= _MANY_VALUES:
            if not np.isin(here, others).any() or np.ptp(here) > 10 * np.ptp(others) > 0:
                notes.append(say.covariate_apart_at_site(covariate.name, site))
        elif len(here) > _MANY_VALUES and np.ptp(here) == 0:
            raise _refusal(covariate, f"is {here[0]:g} in every row of the site {site!r}")
        elif not np.quantile(others, 0.01) <= np.median(here) <= np.quantile(others, 0.99):
            notes.append(say.covariate_apart_at_site(covariate.name, site))
    return notes
