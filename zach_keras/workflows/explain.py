"""Heat maps drawn over image files."""

import dataclasses
from pathlib import Path
from typing import Any

import keras
import numpy as np

from ..data.decoding.files import original
from ..errors import InputError
from ..evaluation import heat_maps
from ..files import PathLike, ensure_writable
from ..inference.predictor import Predictor
from ..models.trained import class_names_of, decoding_of, load_model
from ..progress import progress
from ..reporting import fonts, style
from ..reporting.model_figures import heat_map_figure
from ..targets import task_of
from .loading import inputs_for, unfamiliar
from .predict import probabilities_of

_SHOWN_SIDE = 640
_SCALES = {"occlusion": "Relative fall in evidence when hidden", "attention": "MDAttnTool weight"}


@dataclasses.dataclass(frozen=True, eq=False)
class Explanation:
    """`heat` is (height, width) from 0 to 1, for the class `label`. `picture` is its drawing."""

    path: Path
    label: str
    probability: float
    heat: np.ndarray
    picture: Path | None


def explain(
    model: PathLike | keras.Model,
    images: Any,
    out: PathLike | None = None,
    *,
    class_name: str | None = None,
    method: str = "auto",
    verbose: bool = False,
    **load_options: Any,
) -> tuple[list[Explanation], list[str]]:
    """Return a heat map for each image, and notes on the files.

    Args:
        model: A trained model, or its `.keras` file.
        images: Anything that `predict` takes.
        out: A folder for one PNG an image.
        class_name: The class to explain. Default: the predicted one.
        method: "occlusion"; "attention" for the maps of `MDAttnTool`; or "auto", which takes those
            maps if the model has the tool and no class is named.
        verbose: Show progress.
        **load_options: As for `load_dataset`, such as `skip_bad` and `image_root`.

    Example:
        >>> (first,), notes = zk.explain(model, images[0])
        >>> first.heat.shape
        (8, 8)
    """
    model = load_model(model)
    names, has_tool = class_names_of(model), heat_maps.has_attention_tool(model)
    if method == "auto":
        method = "attention" if has_tool and class_name is None else "occlusion"
    if method not in _SCALES or (method == "attention" and not has_tool):
        raise InputError(f"The method {method!r} does not apply to this model. Use occlusion.")
    if class_name is not None and class_name not in names.names:
        raise InputError(f"The model has no class {class_name!r}: {', '.join(names.names)}.")
    folder = None if out is None else ensure_writable(out)
    inputs = inputs_for(model, images, verbose=verbose, **load_options)
    probabilities, predict = probabilities_of(model, inputs.images), Predictor(model)
    chosen, rule = task_of(names).decide(probabilities), decoding_of(model)
    explanations, used = [], set()
    with progress("Explaining", verbose) as report:
        for row, image in enumerate(inputs.images):
            path = Path(inputs.names[row])
            target = chosen[row] if class_name is None else names.names.index(class_name)
            label, probability = names.names[target], float(probabilities[row, target])
            if method == "attention":
                heat = heat_maps.attention_map(model, image)
            else:
                heat = heat_maps.occlusion_map(predict, image, target)
            picture = None
            if folder:
                stem = path.stem[:60]
                while stem.casefold() in used:
                    stem += f"-{row + 1}"
                used.add(stem.casefold())
                picture = folder / f"{stem}-heat.png"
                shown = style.short(fonts.escaped(path.name), 40)
                title = f"{shown}: {fonts.class_labels(names.names)[target]} ({probability:.2f})"
                whole = original(inputs.files[row], rule, _SHOWN_SIDE) if inputs.files else None
                under = image if whole is None else whole
                figure = heat_map_figure(under, heat, title, _SCALES[method], rule.square)
                style.save(figure, picture)
            explanations.append(Explanation(path, label, probability, heat, picture))
            report(row + 1, len(inputs.images))
    return explanations, inputs.notes + unfamiliar(model, inputs.images, inputs.names)[1]
