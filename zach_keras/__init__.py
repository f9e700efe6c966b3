"""Compact image classifiers for people with few labelled images."""

from .data.dataset import Dataset, Split
from .data.sources import load_dataset
from .errors import InputError
from .layers import AdaptiveResidual, ClassNames, ZeroTokenEncoder
from .models import create_model, list_models, set_reference_weights, zach_vit, zach_vit_plus
from .models.trained import class_names_of, load_model, network_of, package
from .training.fit import fit
from .training.recipes import RECIPES, Recipe
from .training.runtime import Runtime

__version__ = "0.1.0"
