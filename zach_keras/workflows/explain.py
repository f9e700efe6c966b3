"""Heat maps drawn over image files."""

import dataclasses
import functools
from pathlib import Path
from typing import Any

import keras
import numpy as np

from ..common import on_tensorflow, require_tensorflow
from ..data.reader import Inputs
from ..errors import InputError
from ..evaluation import heat_maps
from ..evaluation.evidence import evidence_of
from ..files import PathLike, ensure_writable, write_csv
from ..inference.answers import answers_of
from ..inference.predictor import Predictor
from ..inputs import parts_of
from ..inputs.stores import taken
from ..models.signature import image_model_of, signature_of
from ..models.trained import load_model
from ..notes import Note
from ..outputs import replacing
from ..progress import progress
from ..reporting import fonts, style
from ..reporting.heat_figures import HEAT_FIGURES, Heated
from .loading import inputs_for, novelty
from .predict import outputs_of_model

_SHOWN_IMAGES = 6
_SCALES = {
    "layercam": "LayerCAM",
    "gradcam": "Grad-CAM",
    "occlusion": "Relative fall in evidence when hidden",
    "attention": "MDAttnTool weight",
}


@dataclasses.dataclass(frozen=True, eq=False)
class Explanation:
    """Why a model gives the class `label` its probability.

    Attributes:
        heat: From 0 to 1, for each pixel or voxel. Of a case, that of its first-ranked image.
        picture: The image and its heat map, as drawn.
        ranking: A case's images, each with the probability that it gives alone, from the highest.
    """

    path: Path
    label: str
    probability: float
    heat: np.ndarray
    picture: Path | None
    ranking: tuple[tuple[str, float], ...] = ()


class Explainer:
    """Makes one model's heat maps, a row at a time. See `explain` for the arguments."""

    def __init__(
        self, model: keras.Model, method: str = "auto", class_name: str | None = None
    ) -> None:
        self.model = model = image_model_of(model)
        self.signature, self.predict = signature_of(model), Predictor(model)
        if method in heat_maps.CAMS:
            require_tensorflow(f"The method {method!r}")
        has_gradients = on_tensorflow() and heat_maps.has_feature_maps(model)
        usable = {
            **dict.fromkeys(heat_maps.CAMS, has_gradients),
            "occlusion": True,
            "attention": heat_maps.has_attention_tool(model),
        }
        self._method = next(filter(usable.get, usable)) if method == "auto" else method
        if not usable.get(self._method):
            raise InputError(f"The method {method!r} does not apply to this model. Use occlusion.")
        if class_name not in (None, *(names := self.signature.task.names)):
            raise InputError(f"The model has no class {class_name!r}: {', '.join(names)}.")
        self._column = None if class_name is None else names.index(class_name)

    def _heat(self, part: np.ndarray, column: int) -> np.ndarray:
        task, kind = self.signature.task, self.signature.kind

        def evidence(copies: np.ndarray) -> np.ndarray:
            return evidence_of(task).of(self.predict(kind.alone(copies)).astype("float64"), column)

        if self._method == "attention":
            return heat_maps.attention_map(self.model, part)
        if self._method in heat_maps.CAMS:
            batch = kind.alone(part[None])
            return heat_maps.activation_map(
                self.model, task, column, batch, part.shape[:-1], self._method
            )
        return heat_maps.occlusion_map(task, evidence, part)

    def __call__(
        self, inputs: Inputs, row: int, outputs: np.ndarray, shown: int = _SHOWN_IMAGES
    ) -> tuple[Explanation, Heated]:
        """Explain one row, given the model's `outputs` for it. A case shows `shown` images."""
        task, kind = self.signature.task, self.signature.kind
        column = (
            evidence_of(task).explained(outputs[None])[0] if self._column is None else self._column
        )
        parts = np.asarray(parts_of(taken(inputs.images, np.array([row]))).images)
        file = inputs.files[row] if inputs.files else None
        outputs_alone = functools.cache(lambda: self.predict(kind.alone(parts)).astype("float64"))
        order = kind.ranked(lambda: evidence_of(task).of(outputs_alone(), column))
        names = file.frame_names() if file else [f"image {n}" for n in range(len(parts))]
        ranking = [(names[n], float(outputs_alone()[n, column])) for n in order]
        parts = parts[order[:shown]] if order else parts
        heats = [self._heat(part, column) for part in parts]
        path, value = Path(inputs.names[row]), float(outputs[column])
        name = style.short(fonts.escaped(path.name), 40)
        title = f"{name}: {fonts.class_labels(task.names)[column]} ({value:.2f})"
        decoding, scale = self.signature.decoding, _SCALES[self._method]
        return (
            Explanation(path, task.names[column], value, heats[0], None, tuple(ranking)),
            Heated(parts, heats, ranking, file, decoding, title, scale),
        )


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
) -> tuple[list[Explanation], list[Note]]:
    """Return a heat map for each image, and notes on the files.

    Args:
        model: A trained model, or its `.keras` file.
        images: Anything that `predict` takes.
        out: A folder for one PNG an image or a volume; a case also gets its ranking.
        class_name: The class to explain. Default: the predicted one.
        method: "layercam", "gradcam", "occlusion", or "attention" for the maps of `MDAttnTool`.
            "auto" is the first of these that applies. Covariates play no part in a map.
        overwrite: Replace files in `out` even if they have been edited.
        verbose: Show progress.
        **load_options: As for `load_dataset`, such as `skip_bad` and `image_root`.

    Example:
        >>> (first,), notes = zk.explain(model, images[0])
        >>> first.heat.shape
        (8, 8)
    """
    explainer = Explainer(load_model(model), method, class_name)
    signature, task = explainer.signature, explainer.signature.task
    folder = None if out is None else ensure_writable(out)
    inputs = inputs_for(signature, images, verbose=verbose, **load_options)
    explanations, used = [], set[str]()
    with progress("Explaining", verbose) as on_progress:
        for row, outputs in enumerate(outputs_of_model(explainer.model, inputs.images)):
            explanation, heated = explainer(inputs, row, outputs, _SHOWN_IMAGES if folder else 1)
            if folder:
                stem = _free_stem(explanation.path, row, used)
                with replacing(folder / f"{stem}-heat.png", overwrite) as picture:
                    style.save(HEAT_FIGURES[signature.kind.name](heated), picture)
                if heated.ranking:
                    ranks = ([rank, *pair] for rank, pair in enumerate(heated.ranking, 1))
                    with replacing(folder / f"{stem}-ranking.csv", overwrite) as table:
                        header = answers_of(task).output_header
                        write_csv(table, ["rank", "path", header], ranks)
                explanation = dataclasses.replace(explanation, picture=picture)
            explanations.append(explanation)
            on_progress(row + 1, len(inputs.images))
    return explanations, [*inputs.notes, *novelty(signature, inputs.images, inputs.names).notes]


def _free_stem(path: Path, row: int, used: set[str]) -> str:
    """The start of an image's output files, which is added to those that are `used`."""
    stem = Path(path.name.removesuffix(".gz")).stem[:60] or "case"
    while stem.casefold() in used:
        stem += f"-{row + 1}"
    used.add(stem.casefold())
    return stem
