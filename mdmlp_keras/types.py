"""This package stands on Keras alone, so it has its own name for a tensor."""

from typing import Any, TypeAlias

Tensor: TypeAlias = Any
