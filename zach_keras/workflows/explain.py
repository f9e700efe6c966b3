"""Heat maps drawn over image files."""

import dataclasses
import functools
from pathlib import Path
from typing import Any

import keras
import numpy as np
from scipy.special import expit

from ..data.decoding.files import original
from ..data.kinds import CASE, IMAGE, parts_of
from ..data.stores import taken
from ..errors import InputError
from ..evaluation import heat_maps
from ..files import PathLike, ensure_writable, write_csv
from ..inference.predictor import Predictor
from ..models.trained import class_names_of, decoding_of, load_model
from ..outputs import replacing
from ..progress import progress
from ..reporting import fonts, style
from ..reporting.heat_figures import case_figure, heat_map_figure, volume_figure
from ..targets import marks, task_of
from .loading import inputs_for, novelty
from .predict import probabilities_of

_SHOWN_SIDE = 640
_SHOWN_IMAGES = 6
_SCALES = {"occlusion": "Relative fall in evidence when hidden", "attention": "MDAttnTool weight"}


@dataclasses.dataclass(frozen=True, eq=False)
class Explanation:
    """Why a model gives the class `label` its probability.

    Attributes:
        heat: From 0 to 1, for each pixel or voxel. Of a case, that of its first-ranked image.
        picture: Its drawing.
        ranking: A case's images, each with the probability that it gives alone, from the highest.
    """

    path: Path
    label: str
    probability: float
    heat: np.ndarray
    picture: Path | None
    ranking: tuple[tuple[str, float], ...] = ()


def explain(
    model: PathLike | keras.Model,
    images: Any,
    out: PathLike | None = None,
    *,
    class_name: str | None = None,
    method: str = "auto",
    overwrite: bool = False,
    verbose: bool = False,
    **load_options: Any,
) -> tuple[list[Explanation], list[str]]:
    """Return a heat map for each image, and notes on the files.

    Args:
        model: A trained model, or its `.keras` file.
        images: Anything that `predict` takes.
        out: A folder for one PNG an image or a volume; a case also gets its ranking.
        class_name: The class to explain. Default: the predicted one.
        method: "occlusion", or "attention" for the maps of `MDAttnTool`. "auto" is occlusion,
            whose peak lies on the object far more often.
        overwrite: Replace files in `out` even if they have been edited.
        verbose: Show progress.
        **load_options: As for `load_dataset`, such as `skip_bad` and `image_root`.

    Example:
        >>> (first,), notes = zk.explain(model, images[0])
        >>> first.heat.shape
        (8, 8)
    """
    model = load_model(model)
    names = class_names_of(model)
    has_tool = heat_maps.has_attention_tool(model) and decoding_of(model).kind is IMAGE
    method = "occlusion" if method == "auto" else method
    if method not in _SCALES or (method == "attention" and not has_tool):
        raise InputError(f"The method {method!r} does not apply to this model. Use occlusion.")
    if class_name is not None and class_name not in names.names:
        raise InputError(f"The model has no class {class_name!r}: {', '.join(names.names)}.")
    folder = None if out is None else ensure_writable(out)
    inputs = inputs_for(model, images, verbose=verbose, **load_options)
    probabilities, predict = probabilities_of(model, inputs.images), Predictor(model)
    task, rule = task_of(names), decoding_of(model)
    chosen = (marks(task.decide(probabilities), task.width) + probabilities).argmax(axis=1)
    explanations, used = [], set()

    def evidence(target: int, images: np.ndarray) -> np.ndarray:
        """For a model of cases, each image is a case of its own."""
        found = predict(images[:, None] if rule.kind is CASE else images)
        return heat_maps.log_odds(found, target, task.independent)

    with progress("Explaining", verbose) as report:
        for row, path in enumerate(map(Path, inputs.names)):
            target = chosen[row] if class_name is None else names.names.index(class_name)
            label, probability = names.names[target], float(probabilities[row, target])
            parts = np.asarray(parts_of(taken(inputs.images, np.array([row]))).images)
            weigh, ranking = functools.partial(evidence, target), list[tuple[str, float]]()
            if rule.kind is CASE:
                own = inputs.files[row].frame_names() if inputs.files else None
                order = np.argsort(-(odds := weigh(parts)), kind="stable")
                ranking = [(own[n] if own else f"image {n}", float(expit(odds[n]))) for n in order]
                parts = parts[order[: _SHOWN_IMAGES if folder else 1]]
            if method == "attention":
                heats = [heat_maps.attention_map(model, parts[0])]
            else:
                heats = [heat_maps.occlusion_map(weigh, part) for part in parts]
            picture = None
            if folder:
                stem = Path(path.name.removesuffix(".gz")).stem[:60] or "case"
                while stem.casefold() in used:
                    stem += f"-{row + 1}"
                used.add(stem.casefold())
                picture = folder / f"{stem}-heat.png"
                shown = style.short(fonts.escaped(path.name), 40)
                title = f"{shown}: {fonts.class_labels(names.names)[target]} ({probability:.2f})"
                if rule.kind is IMAGE:
                    whole = original(inputs.files[row], rule, _SHOWN_SIDE) if inputs.files else None
                    under = parts[0] if whole is None else whole
                    figure = heat_map_figure(under, heats[0], title, _SCALES[method], rule.square)
                elif rule.kind is CASE:
                    figure = case_figure(parts, heats, ranking, title, _SCALES[method])
                    ranks = ([rank, *pair] for rank, pair in enumerate(ranking, 1))
                    with replacing(folder / f"{stem}-ranking.csv", overwrite) as table:
                        write_csv(table, ["rank", "path", "probability"], ranks)
                else:
                    figure = volume_figure(parts[0], heats[0], title, _SCALES[method], rule.spacing)
                with replacing(picture, overwrite):
                    style.save(figure, picture)
            found = Explanation(path, label, probability, heats[0], picture, tuple(ranking))
            explanations.append(found)
            report(row + 1, len(inputs.images))
    return explanations, [*inputs.notes, *novelty(model, inputs.images, inputs.names).notes]
