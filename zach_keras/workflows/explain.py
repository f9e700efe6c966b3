"""Heat maps drawn over image files."""

import dataclasses
import functools
from pathlib import Path
from typing import Any

import keras
import numpy as np

from ..errors import InputError
from ..evaluation import heat_maps
from ..files import PathLike, ensure_writable, write_csv
from ..inference.predictor import Predictor
from ..inputs import parts_of
from ..inputs.stores import taken
from ..models.signature import image_model_of, signature_of
from ..models.trained import load_model
from ..outputs import replacing
from ..progress import progress
from ..reporting import fonts, style
from ..reporting.heat_figures import HEAT_FIGURES, Heated
from .loading import inputs_for, novelty
from .predict import outputs_of_model

_SHOWN_IMAGES = 6
_SCALES = {
    "gradcam": "Grad-CAM",
    "occlusion": "Relative fall in evidence when hidden",
    "attention": "MDAttnTool weight",
}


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
        method: "gradcam", "occlusion", or "attention" for the maps of `MDAttnTool`. "auto" is the
            first of these that applies. Covariates play no part in a map.
        overwrite: Replace files in `out` even if they have been edited.
        verbose: Show progress.
        **load_options: As for `load_dataset`, such as `skip_bad` and `image_root`.

    Example:
        >>> (first,), notes = zk.explain(model, images[0])
        >>> first.heat.shape
        (8, 8)
    """
    model = image_model_of(load_model(model))
    signature = signature_of(model)
    task, kind = signature.task, signature.kind
    usable = {
        "gradcam": heat_maps.has_feature_maps(model),
        "occlusion": True,
        "attention": heat_maps.has_attention_tool(model) and kind.is_flat,
    }
    if not usable.get(method := next(filter(usable.get, usable)) if method == "auto" else method):
        raise InputError(f"The method {method!r} does not apply to this model. Use occlusion.")
    if class_name is not None and class_name not in task.names:
        raise InputError(f"The model has no class {class_name!r}: {', '.join(task.names)}.")
    folder = None if out is None else ensure_writable(out)
    inputs = inputs_for(signature, images, verbose=verbose, **load_options)
    outputs, predict = outputs_of_model(model, inputs.images), Predictor(model)
    explanations, used = [], set[str]()

    def evidence(column: int, parts: np.ndarray) -> np.ndarray:
        return task.evidence(predict(kind.alone(parts)).astype("float64"), column)

    with progress("Explaining", verbose) as on_progress:
        for row, column in enumerate(task.explained(outputs)):
            column = column if class_name is None else task.names.index(class_name)
            parts = np.asarray(parts_of(taken(inputs.images, np.array([row]))).images)
            file, ranking = inputs.files[row] if inputs.files else None, list[tuple[str, float]]()
            if kind.joins_files:
                alone = predict(kind.alone(parts))
                order = np.argsort(-task.evidence(alone.astype("float64"), column), kind="stable")
                names = file.frame_names() if file else [f"image {n}" for n in range(len(parts))]
                ranking = [(names[n], float(alone[n, column])) for n in order]
                parts = parts[order[: _SHOWN_IMAGES if folder else 1]]
            if method == "attention":
                heats = [heat_maps.attention_map(model, parts[0])]
            elif method == "gradcam":
                rows = ((kind.alone(part[None]), part.shape[:-1]) for part in parts)
                heats = [heat_maps.gradcam_map(model, task, column, *one) for one in rows]
            else:
                weigh = functools.partial(evidence, column)
                heats = [heat_maps.occlusion_map(task, weigh, part) for part in parts]
            path, value = Path(inputs.names[row]), float(outputs[row, column])
            picture = None
            if folder:
                stem = _free_stem(path, row, used)
                shown = style.short(fonts.escaped(path.name), 40)
                title = f"{shown}: {fonts.class_labels(task.names)[column]} ({value:.2f})"
                heated = Heated(
                    parts, heats, ranking, file, signature.decoding, title, _SCALES[method]
                )
                with replacing(folder / f"{stem}-heat.png", overwrite) as picture:
                    style.save(HEAT_FIGURES[kind.name](heated), picture)
                if ranking:
                    ranks = ([rank, *pair] for rank, pair in enumerate(ranking, 1))
                    with replacing(folder / f"{stem}-ranking.csv", overwrite) as table:
                        header = "probability" if task.has_classes else task.output_name
                        write_csv(table, ["rank", "path", header], ranks)
            label = task.names[column]
            explanations.append(Explanation(path, label, value, heats[0], picture, tuple(ranking)))
            on_progress(row + 1, len(inputs.images))
    return explanations, [*inputs.notes, *novelty(signature, inputs.images, inputs.names).notes]


def _free_stem(path: Path, row: int, used: set[str]) -> str:
    """The start of an image's output files, which is added to those that are `used`."""
    stem = Path(path.name.removesuffix(".gz")).stem[:60] or "case"
    while stem.casefold() in used:
        stem += f"-{row + 1}"
    used.add(stem.casefold())
    return stem
