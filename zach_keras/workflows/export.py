"""Writing an export only if its runtime agrees with the Keras model."""

import contextlib
import dataclasses
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import keras
import numpy as np

from ..common import require_tensorflow
from ..data.covariates import coded
from ..decoding.pixels import png_bytes
from ..errors import InputError, arg
from ..export import converters, page, saved_model
from ..export.client import client_path, write_client
from ..export.serving import exported_signature, reads_plain_files, statement
from ..export.target import check_target, staged
from ..export.web_runtime import web_runtime
from ..files import PathLike
from ..inference.answers import answers_of
from ..inference.site_tests import rule_and_site
from ..models.copying import in_float32
from ..models.signature import signature_of
from ..models.trained import load_model
from ..notes import Note
from ..notes import exports as notes_on
from ..outputs import check_replaceable
from ..runs.record import warnings_among
from . import export_check as check
from .evaluate import evaluate
from .export_check import ExportMismatch as ExportMismatch
from .page_facts import page_facts, scores_beside
from .predict import outputs_of_model

FORMATS = ("savedmodel", "litert", "onnx", "html")


@dataclasses.dataclass(frozen=True)
class Exported:
    """What was measured in the format's own runtime.

    Attributes:
        difference: The largest difference from the Keras model in any output, as a share of the
            task's `output_unit`.
        latency_ms: The median time for one image.
        scores: By name, the Keras model's score and the export's, if labelled data was given.
        rule: How to pick a class from the probabilities, in words.
        client: A script that predicts for files with the export. A page needs none.
    """

    path: Path
    images: int
    difference: float
    size_bytes: int
    latency_ms: float
    scores: Mapping[str, tuple[float, float]] = dataclasses.field(default_factory=dict)
    notes: tuple[Note, ...] = ()
    rule: str = ""
    client: Path | None = None

    @property
    def macro_f1(self) -> tuple[float, float] | None:
        return self.scores.get("macro_f1")


def export(
    model: PathLike | keras.Model,
    out: PathLike,
    format: str = "savedmodel",
    *,
    int8: bool = False,
    preprocessing: bool = False,
    data: Any = None,
    overwrite: bool = False,
    description: str = "",
    runtime: PathLike | None = None,
    **load_options: Any,
) -> Exported:
    """Export a model, load the result in its runtime, and compare the two.

    Args:
        model: A model, or its `.keras` file.
        out: A folder for "savedmodel", otherwise a file.
        format: "savedmodel", "litert", "onnx", or "html" for a page that runs in a browser.
        int8: Quantise a LiteRT file.
        preprocessing: Make a LiteRT or ONNX file take one image of any size, at its own depth, and
            resize it, window it and apply the decision rule itself. A SavedModel always can.
        data: Labelled images to compare on. Default: generated images. A page shows the model's
            scores on them, and otherwise those of the run that the model's file lies in.
        overwrite: Replace an earlier export.
        description: What the model is for, which a page shows at its top.
        runtime: For a page, npm's archive of onnxruntime-web or its folder. Default: download it.
        **load_options: For `load_dataset`.

    Raises:
        ExportMismatch: If they disagree. Nothing is written then.

    Example:
        >>> zk.export_model(model, "served/1").difference < 1e-4
        True
    """
    require_tensorflow("Exporting")
    _check_options(format, int8, bool(description or runtime))
    source, out, model = model, Path(out).absolute(), in_float32(load_model(model))
    check_target(out, format, overwrite)
    signature, is_page = exported_signature(model), format == "html"
    task, client = signature.task, None if is_page else client_path(out, format)
    preprocessing = preprocessing and format in ("litert", "onnx")
    if preprocessing and not reads_plain_files(model):
        raise InputError(
            "Only a model of whole grey or RGB images alone can do its own preprocessing."
        )
    if is_page:
        page.check_runs_in_browser(model)
        engine = web_runtime(runtime)
    if client and client.exists():
        check_replaceable(client, overwrite)

    sample, notes = check.sample_of(model, data, **load_options)
    given = prepared = sample.images
    if preprocessing:
        given, prepared = check.as_files(signature.decoding, sample.images)
    # On a GPU, TF32 would move the reference by more than the tolerance.
    expected = outputs_of_model(model, prepared, device="CPU", columns=sample.columns)
    codes = coded(signature.covariates, sample.columns, as_text=format == "savedmodel")
    with staged(out) as path, contextlib.ExitStack() as stack:
        run, run_files = _written(model, path, format, int8, preprocessing, stack)
        trial = check.try_out(run, given, codes)
        found = [trial.outputs, trial.first_alone]
        if run_files:
            found.append(run_files(list(map(png_bytes, given[: check.BATCH]))))
        gaps = np.vstack([rows.reshape(len(rows), -1) - expected[: len(rows)] for rows in found])
        worst = np.abs(gaps).max(axis=1) / task.output_unit
        scores = {} if data is None else check.scores_of(task, sample, expected, trial.outputs)
        limit = check.RESIZED_TOLERANCE if preprocessing else check.FLOAT_TOLERANCE
        check.judge(worst, scores, int8, limit)
        if is_page:
            tested = _scores_for_page(source, model, data, load_options)
            facts = page_facts(signature, description, tested, in_browser=True)
            facts["rule"] = rule_and_site(model)
            graph, self_test = path.read_bytes(), _self_test(model, run)
            page.write_offline_page(path, model, graph, engine, facts, self_test)
            notes += [] if description else [notes_on.page_without_description()]
            notes += [] if tested else [notes_on.page_without_scores()]
        files = path.rglob("*") if path.is_dir() else [path]
        size = sum(file.stat().st_size for file in files if file.is_file())
    if client:
        write_client(model, out, format, preprocessing, overwrite)
    if format == "savedmodel" and not out.name.isdecimal():
        notes.append(notes_on.unnumbered_folder(out.name))
    figures = len(sample), float(worst.max()), size, trial.latency_ms, scores
    return Exported(out, *figures, tuple(notes), statement(model)["rule"], client)


def _check_options(format: str, int8: bool, is_for_page: bool) -> None:
    if format not in FORMATS or (int8 and format != "litert"):
        raise InputError(f"The formats are {', '.join(FORMATS)}, and int8 is for litert alone.")
    if is_for_page and format != "html":
        raise InputError(
            f"{arg('description')} and {arg('runtime')} are for {arg('format', 'html')} alone."
        )


def _written(
    model: keras.Model,
    path: Path,
    format: str,
    int8: bool,
    preprocessing: bool,
    stack: contextlib.ExitStack,
) -> tuple[converters.Runner, converters.Runner | None]:
    """Write an export and open it. Return its function of arrays, and of files if it has one.

    For a page, this writes the ONNX graph that the page will hold.
    """
    key = answers_of(exported_signature(model).task).output_name
    if format == "litert":
        converters.write_litert(model, path, int8, preprocessing)
        return converters.litert_runner(path, key), None
    if format != "savedmodel":
        converters.write_onnx(model, path, preprocessing, flagging=format == "html")
        return converters.onnx_runner(path, key), None
    saved_model.write(model, path)
    served = stack.enter_context(saved_model.signatures(path))

    def runner(name: str) -> converters.Runner:
        return lambda images, **codes: served[name](images, **codes)[key]

    has_files = saved_model.BYTES_SIGNATURE in served
    return runner("serving_default"), runner(saved_model.BYTES_SIGNATURE) if has_files else None


def _scores_for_page(
    source: Any, model: keras.Model, data: Any, load_options: Mapping[str, Any]
) -> Mapping[str, Any] | None:
    if data is None:
        return scores_beside(source, signature_of(model))
    report = evaluate(source, data, **load_options)
    return {**report.as_dict(), "warnings": warnings_among(report.notes)}


def _self_test(model: keras.Model, run: converters.Runner) -> page.Check:
    """Make the test that a page puts the browser to: a generated image, with no covariate known."""
    signature, (sample, _) = signature_of(model), check.sample_of(model, None)
    files, prepared = check.as_files(signature.decoding, sample.images[-1:])
    codes = coded(signature.covariates, {name: [""] for name in sample.columns})
    outputs = run(np.asarray(prepared[:], "float32"), **codes)
    return page.Check(files[0], outputs, check.RESIZED_TOLERANCE * signature.task.output_unit)
