"""A figure with its numbers."""

from typing import NamedTuple

import pandas as pd
from matplotlib.figure import Figure


class Plot(NamedTuple):
    """`name` is that of its files. One that is not `on_page` is only written to those."""

    name: str
    figure: Figure
    caption: str
    numbers: pd.DataFrame
    on_page: bool = True
