"""The process-wide settings that make TensorFlow fast. The library itself changes none."""

import os
import sys
import warnings


def set_up() -> None:
    """Set this process up as the commands do. Call it before importing Keras or `zach_keras`.

    It turns oneDNN on, which TensorFlow does for some CPUs only, takes a GPU's memory only as
    needed, and has the C library keep freed memory. Variables that are set already stay so.
    """
    if "tensorflow" in sys.modules and "TF_ENABLE_ONEDNN_OPTS" not in os.environ:
        warnings.warn(
            "TensorFlow is loaded already, so oneDNN cannot be turned on. Restart, and call "
            "set_up() before the other imports.",
            stacklevel=2,
        )
    else:
        os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "1")
    os.environ.setdefault("TF_FORCE_GPU_ALLOW_GROWTH", "true")

    from zach_keras.common import keep_freed_memory

    keep_freed_memory()
