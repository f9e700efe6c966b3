"""Compact image classifiers for people with few labelled images."""

import importlib.util
import os
from typing import TYPE_CHECKING, Any

# The commands set this variable, and import only the modules that they use.
if TYPE_CHECKING or not os.environ.pop("ZACH_KERAS_IMPORT_ON_DEMAND", None):
    from .api import *  # noqa: F403
    from .api import __all__ as __all__
else:

    def __getattr__(name: str) -> Any:
        if importlib.util.find_spec(f"{__name__}.{name}"):  # `from . import module` asks first.
            raise AttributeError(name)
        return getattr(importlib.import_module(".api", __name__), name)
