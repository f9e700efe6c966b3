"""ZACH-ViT on stock Keras layers at 224 px, with plain `fit` and `predict`: the speed baseline."""

import sys
from collections.abc import Sequence

import keras
from keras import layers

from zach_keras.data.loading import load_dataset
from zach_keras.data.sampling import few_shot_rows
from zach_keras.decoding.resize import with_channels


def stock_zach_vit(input_shape: Sequence[int], num_classes: int) -> keras.Model:
    images = keras.Input(tuple(input_shape))
    x = layers.Resizing(224, 224)(layers.Rescaling(1 / 255)(images))
    x = layers.Reshape((196, 768))(keras.ops.image.extract_patches(x, 16))
    x = layers.Dense(128, "relu")(x)
    for units in (128, 64):
        normed = layers.LayerNormalization(epsilon=1e-6)(x)
        mixed = layers.MultiHeadAttention(8, units // 8, dropout=0.1)(normed, normed)
        x = layers.Add()([x, layers.Dropout(0.1)(mixed)])
        branch = layers.Dense(units, "relu")(layers.LayerNormalization(epsilon=1e-6)(x))
        skip = x if x.shape[-1] == units else layers.Dense(units)(x)
        x = layers.Add()([skip, layers.Dropout(0.1)(branch)])
    x = layers.GlobalAveragePooling1D()(x)
    for units in (128, 64):
        x = layers.Dropout(0.1)(layers.Dense(units, "relu")(x))
    model = keras.Model(images, layers.Dense(num_classes, "softmax")(x))
    model.compile(keras.optimizers.Adam(1e-4), "sparse_categorical_crossentropy")
    return model


def one_seed(source: str) -> float:
    """Train under the paper's protocol, and score the test split once."""
    dataset = load_dataset(source)
    train, test = dataset.split("train"), dataset.split("test").in_memory()
    sample = train.take(few_shot_rows(dataset, 50, 3)).in_memory()
    model = stock_zach_vit((*dataset.image_shape[:2], 3), dataset.num_classes)
    model.fit(with_channels(sample.images[:], 3), sample.labels, 16, 23, verbose=0)
    chosen = model.predict(with_channels(test.images[:], 3), 16, verbose=0).argmax(axis=1)
    return float((chosen == test.labels).mean())


if __name__ == "__main__":
    print(one_seed(sys.argv[1]))
