"""What a report says and draws when each site was left out in turn."""

import numpy as np
import pandas as pd

from ..errors import counted
from ..evaluation.assessment import Assessment
from ..evaluation.intervals import Estimate
from ..evaluation.metrics import TITLES
from ..evaluation.pooling import LEAST_SITES
from . import fonts, style
from .plots import Chapter, Plot
from .score_tables import parts_table, sections_of
from .sections import in_prose
from .tables import Table

_MOST_TOLD_SITES = 4


def site_sentences(whole: Assessment) -> list[str]:
    """Lead with each site, or with the best and the weakest of many. Then pool them."""
    sections, sites, metric = sections_of(whole), whole.by_site, whole.task.compared[0]
    values = pd.Series({name: part.scores[metric].value for name, part in sites.items()}).dropna()
    ranked = list(values.sort_values(ascending=sections.more_is_better, kind="stable").index)
    roles = {ranked[-1]: "the best site, ", ranked[0]: "the weakest site, "} if ranked[1:] else {}
    if len(sites) <= _MOST_TOLD_SITES:
        roles = {name: roles.get(name, "") if name in ranked[:1] else "" for name in sites}
    sentences = [f"Each of {len(sites)} sites was left out of training in turn."]
    for name, role in roles.items():
        count = counted(len(sites[name].split), whole.noun)
        count += ", all with one label" if sites[name].has_one_label else ""
        sentences.append(f"At {role}{name!r} ({count}), {sections_of(sites[name]).result()}.")
    if pooled := whole.pooled:
        mean = in_prose(pooled.mean, sections.number_format)
        sentences.append(f"Pooled over {len(ranked)} sites, the {TITLES[metric]} was {mean}.")
    return sentences


def sites_table(whole: Assessment) -> Table:
    parts, title = dict(whole.by_site), TITLES[whole.task.compared[0]]
    note = f"The sites are not pooled, since fewer than {LEAST_SITES} have a {title}."
    if pooled := whole.pooled:
        parts["Pooled" + " over sites" * ("Pooled" in parts)] = whole
        note = (
            "A pooled score is the mean of the sites' scores, weighted by their size. Its 95% CI "
            "allows for differences between sites."
        )
        if not np.isnan(pooled.new_site.low):
            _, low, high = pooled.new_site
            note += (
                f" The 95% prediction interval for a new site's {title} is {low:.3f} to {high:.3f}."
            )
    return parts_table("Each site, when it was left out", "Site", parts, note)


@style.house_style()
def forest_plot(whole: Assessment) -> Plot:
    metric, count = whole.task.compared[0], len(whole.by_site)
    rows = [(name, part.scores[metric]) for name, part in whole.by_site.items()]
    if pooled := whole.pooled:
        rows += [("Pooled", pooled.mean), ("A new site", pooled.new_site)]
    figure, (axes,) = style.panels(1, width=5.6, height=0.8 + 0.3 * len(rows))
    texts = [f"{s.value:.3f}" if np.isnan(s.low) and s.value >= 0 else str(s) for _, s in rows]
    for place, (_, (value, low, high)) in enumerate(rows):
        colour, is_prediction = style.COLOURS[place >= count], place > count
        axes.hlines(place, low, high, colour, ":" if is_prediction else "-")
        if is_prediction:
            texts[place] = "" if np.isnan(low) else f"{low:.3f} to {high:.3f}"
        else:
            axes.plot(value, place, "s" if place < count else "D", color=colour)
    axes.set_yticks(range(len(rows)), fonts.class_labels([name for name, _ in rows]))
    axes.set(xlabel=TITLES[metric], ylim=(len(rows) - 0.5, -0.5))
    beside = axes.secondary_yaxis("right")
    beside.set_yticks(range(len(rows)), texts)
    beside.tick_params(length=0)
    beside.spines["right"].set_visible(False)
    numbers = pd.DataFrame([(name, *score) for name, score in rows])
    numbers.columns = pd.Index(["site", *Estimate._fields])
    caption = f"The {TITLES[metric]} at each site when it was left out, with its 95% CI."
    return Plot("sites", figure, caption, numbers, Chapter.SITES)
