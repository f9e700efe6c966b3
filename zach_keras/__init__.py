"""Compact image classifiers for people with few labelled images."""

from .data.dataset import Dataset, Split
from .data.sources import load_dataset
from .errors import InputError
from .evaluation.probe import probe
from .export import export as export_model
from .layers import AdaptiveResidual, ClassNames, ZeroTokenEncoder
from .models import create_model, list_models, set_reference_weights, zach_vit, zach_vit_plus
from .models.trained import class_names_of, load_model, network_of, package
from .tasks.evaluate import evaluate
from .tasks.explain import explain
from .tasks.predict import predict
from .tasks.train import train
from .training.fit import fit
from .training.recipes import RECIPES, Recipe
from .training.runtime import Runtime
from .version import __version__

__all__ = [
    "RECIPES",
    "AdaptiveResidual",
    "ClassNames",
    "Dataset",
    "InputError",
    "Recipe",
    "Runtime",
    "Split",
    "ZeroTokenEncoder",
    "__version__",
    "class_names_of",
    "create_model",
    "evaluate",
    "explain",
    "export_model",
    "fit",
    "list_models",
    "load_dataset",
    "load_model",
    "network_of",
    "package",
    "predict",
    "probe",
    "set_reference_weights",
    "train",
    "zach_vit",
    "zach_vit_plus",
]
