"""Keras layers. They use `keras.ops` alone, and load from a `.keras` file in safe mode.

Every layer that a saved model can hold is imported here, which registers it with Keras.
"""

from mdmlp_keras import MDAttnTool, MDBlock, MDLayer, MixerBlock, OverlapPatchEmbedding

from .attention import SelfAttention
from .bicubic import BicubicResize
from .calibration import Calibration
from .cases import CaseImages, CasePooling, CaseTokens
from .class_names import ClassNames
from .covariates import CovariateRegression
from .dropout import CounterDropout
from .encoder import AdaptiveResidual, ZeroTokenEncoder
from .frames import TrimFrame
from .linear_head import LinearHead
from .mixing import Affine, AxialShift, PaddedShortcut, SpatialGate, WeightedPermute
from .patches import PatchEmbedding
from .tokens import AttentionPooling, CentrePooling, ClassToken, PositionalEmbedding, ShuffleTokens
from .views import MeanOverViews, Views
from .volumes import SliceConv3D
from .wavelets import MapStatistics, Wavelets
from .whitening import PatchWhitening
from .windows import WindowAttention

__all__ = [
    "AdaptiveResidual",
    "Affine",
    "AttentionPooling",
    "AxialShift",
    "BicubicResize",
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
    "MDAttnTool",
    "MDBlock",
    "MDLayer",
    "MapStatistics",
    "MeanOverViews",
    "MixerBlock",
    "OverlapPatchEmbedding",
    "PaddedShortcut",
    "PatchEmbedding",
    "PatchWhitening",
    "PositionalEmbedding",
    "SelfAttention",
    "ShuffleTokens",
    "SliceConv3D",
    "SpatialGate",
    "TrimFrame",
    "Views",
    "Wavelets",
    "WeightedPermute",
    "WindowAttention",
    "ZeroTokenEncoder",
]
