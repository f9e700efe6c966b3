"""Keeping a left-out site's unlabelled images out of the fit that is tested there."""

import dataclasses
from typing import Self

import numpy as np

from ..data.dataset import Split
from ..data.signature import Signature
from ..text import spelling_key
from ..training.result import UNTRACKED, FitResult, Tracking
from .learner import Wrapper


def site_keys(split: Split, column: str) -> np.ndarray:
    """Read each row's site in one spelling. It is blank where the row's table does not say."""
    wanted = spelling_key(column)
    listed = [items[0].columns if items else {} for items in split.listed_items]
    cells = [next((v for k, v in row.items() if spelling_key(k) == wanted), "") for row in listed]
    return np.array(list(map(spelling_key, cells)), object)


@dataclasses.dataclass(frozen=True, eq=False, kw_only=True)
class WithoutLeftOutSites(Wrapper):
    """Gives each fit only the unlabelled images that come from no site that it leaves out.

    Attributes:
        column: The header of the sites.
        sites: The `site_keys` of all the labelled images.
        pool: All the unlabelled images.
    """

    column: str
    sites: frozenset[str]
    pool: Split | None = None

    def with_unlabelled(self, pool: Split | None) -> Self:
        return super().with_unlabelled(pool).replace(pool=pool)

    def fit(self, split: Split, signature: Signature, tracking: Tracking = UNTRACKED) -> FitResult:
        pool, left_out = self.pool, self.sites - set(site_keys(split, self.column))
        if pool:
            pool = pool.take(np.flatnonzero(~np.isin(site_keys(pool, self.column), [*left_out])))
        return self.learner.with_unlabelled(pool or None).fit(split, signature, tracking)
