"""Sources, decoding, sampling, augmentation and tf.data pipelines."""
