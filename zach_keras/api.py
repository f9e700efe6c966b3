"""The public names. Importing them loads Keras, and registers the layers with it."""

from .data.dataset import Dataset, Split
from .data.loading import load_dataset
from .errors import InputError
from .layers import AdaptiveResidual, ClassNames, ZeroTokenEncoder
from .models import (
    compact_cnn,
    create_model,
    list_models,
    set_reference_weights,
    zach_vit,
    zach_vit_plus,
)
from .models.signature import class_names_of
from .models.trained import load_model, network_of, package
from .training.prepare import prepare
from .training.recipes import RECIPES, Recipe
from .training.runtime import Runtime
from .version import __version__
from .workflows.adapt import adapt
from .workflows.calibrate import calibrate
from .workflows.compare import compare
from .workflows.estimator import ImageClassifier, ImageRegressor
from .workflows.evaluate import evaluate
from .workflows.explain import explain
from .workflows.export import export as export_model
from .workflows.fit import fit
from .workflows.inspect import inspect
from .workflows.predict import predict
from .workflows.probe import probe
from .workflows.read import read_for_export
from .workflows.review import review
from .workflows.train import train
from .workflows.train_config import TrainConfig

__all__ = [
    "RECIPES",
    "AdaptiveResidual",
    "ClassNames",
    "Dataset",
    "ImageClassifier",
    "ImageRegressor",
    "InputError",
    "Recipe",
    "Runtime",
    "Split",
    "TrainConfig",
    "ZeroTokenEncoder",
    "__version__",
    "adapt",
    "calibrate",
    "class_names_of",
    "compact_cnn",
    "compare",
    "create_model",
    "evaluate",
    "explain",
    "export_model",
    "fit",
    "inspect",
    "list_models",
    "load_dataset",
    "load_model",
    "network_of",
    "package",
    "predict",
    "prepare",
    "probe",
    "read_for_export",
    "review",
    "set_reference_weights",
    "train",
    "zach_vit",
    "zach_vit_plus",
]
