"""Keras layers. They use `keras.ops` alone, and load from a `.keras` file in safe mode."""

from .attention import SelfAttention
from .calibration import Calibration
from .cases import CaseImages, CasePooling, CaseTokens
from .class_names import ClassNames
from .covariates import CovariateRegression
from .dropout import CounterDropout
from .encoder import AdaptiveResidual, ZeroTokenEncoder
from .frames import TrimFrame
from .linear_head import LinearHead
from .patches import PatchEmbedding
from .tokens import AttentionPooling, CentrePooling, ClassToken, PositionalEmbedding, ShuffleTokens
from .views import MeanOverViews, Views
from .volumes import SliceConv3D
from .wavelets import MapStatistics, Wavelets
from .whitening import PatchWhitening

__all__ = [
    "AdaptiveResidual",
    "AttentionPooling",
    "Calibration",
    "CaseImages",
    "CasePooling",
    "CaseTokens",
    "CentrePooling",
    "ClassNames",
    "ClassToken",
    "CounterDropout",
    "CovariateRegression",
    "LinearHead",
    "MapStatistics",
    "MeanOverViews",
    "PatchEmbedding",
    "PatchWhitening",
    "PositionalEmbedding",
    "SelfAttention",
    "ShuffleTokens",
    "SliceConv3D",
    "TrimFrame",
    "Views",
    "Wavelets",
    "ZeroTokenEncoder",
]
