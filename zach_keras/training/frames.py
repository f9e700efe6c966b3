"""Plain frames around the training images, as the saved model's `TrimFrame` layer sees them."""

import numpy as np
from keras import ops

from ..decoding.resize import to_bytes
from ..inputs.stores import Images, Store, batches, on_disk, taken
from ..layers import TrimFrame


def _may_have_frames(batch: np.ndarray, tolerance: float) -> np.ndarray:
    """Rule most images out cheaply: a frame starts with a plain first row or first column."""
    corners = batch[:, :1, 0].astype("float32")
    lines = (batch[:, 0], batch[:, :, 0])
    return np.min([np.abs(line - corners).mean(axis=(1, 2)) for line in lines], axis=0) < tolerance


def frame_widths(images: Images) -> np.ndarray:
    """Give the share of each image's height, and of its width, that trimming would cut off."""
    layer, found = TrimFrame(), []
    for batch in batches(images):
        widths = np.zeros((len(batch), 2))
        rows = _may_have_frames(batch, layer.tolerance)
        if rows.any():
            margins = layer.margins(batch[rows].astype("float32"))
            widths[rows] = np.hstack([ops.convert_to_numpy(near + far) for near, far in margins])
        found.append(widths / batch.shape[1:3])
    return np.vstack(found)


def trimmed(images: Images) -> Images:
    """Trim the images as the saved model will. Only those with a frame are copied."""
    framed = np.flatnonzero(frame_widths(images).any(axis=1))
    return _Trimmed(images, framed) if len(framed) else images


class _Trimmed(Store):
    """Images of which the rows `framed` are read from trimmed copies."""

    def __init__(self, images: Images, framed: np.ndarray) -> None:
        self.shape, self._images, self._framed = images.shape, images, framed
        layer = TrimFrame()
        cut = (layer(batch.astype("float32")) for batch in batches(taken(images, framed)))
        self._copies = on_disk((to_bytes(ops.convert_to_numpy(x)) for x in cut), self.shape[1:])

    def read(self, rows: np.ndarray) -> np.ndarray:
        images, is_framed = np.array(self._images[rows]), np.isin(rows, self._framed)
        if is_framed.any():
            images[is_framed] = self._copies[np.searchsorted(self._framed, rows[is_framed])]
        return images
