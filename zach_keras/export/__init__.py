"""SavedModel, LiteRT and ONNX. Each export is loaded in its own runtime and checked."""

from .verified import FORMATS, Exported, export

__all__ = ["FORMATS", "Exported", "export"]
