"""Matching a category's text inside a SavedModel, as `Covariate.codes` does in Python."""

from ..common import Tensor, tf
from ..data.covariates import MISSING, Covariate

_CHARACTERS = [
    ("[\u200b\u2060\ufeff\xad]", ""),
    ("[\u2018\u2019`]", "'"),
    ("[\u201c\u201d]", '"'),
    ("[\u2010\u2013\u2014\u2212]", "-"),
    ("\xdf", "ss"),
    (r"[\s\pZ]+", " "),
    (r"^ ?'? ?| $", ""),
]
"""These lists are the steps of `covariates.category_key`, as patterns and their replacements.
A graph cannot normalise Unicode, so that step is left out."""
# Matches cannot overlap, so "a-b-c" takes two passes. A mark keeps the second off the first's work.
_WORDS = [(r"(\pL)[\s_-]+([\pL\pN])", "\\1\x01\\2")] * 2 + [("\x01", " ")]
_WORDS_BUT_SIGNS = [(r" -(\d)", " \u2212\\1"), *_WORDS, ("\u2212", "-")]
_DECIMALS = [
    (r"^(-?(?:0|[1-9]\d*))[.,]0*$", r"\1"),
    (r"^(-?(?:0|[1-9]\d*))[.,](\d*[1-9])0*$", r"\1.\2"),
]


def category_codes(covariate: Covariate, texts: Tensor) -> Tensor:
    """Find each text's place among the covariate's levels, or -1 if it is none of them."""
    has_signs = any(" -" in level for level in covariate.levels or ())
    steps = _CHARACTERS + (_WORDS_BUT_SIGNS if has_signs else _WORDS) + _DECIMALS
    keys = tf.strings.lower(texts, "utf-8")
    for pattern, replacement in steps:
        keys = tf.strings.regex_replace(keys, pattern, replacement)
    levels = tf.constant(covariate.levels, "string")
    missing = tf.constant(sorted(MISSING - set(covariate.levels or ())))
    keys = tf.where(tf.reduce_any(keys[:, None] == missing, axis=1), "", keys)
    # A level's own text always names it, also where Python's lower case differs from TensorFlow's.
    keys = tf.where(tf.reduce_any(texts[:, None] == levels, axis=1), texts, keys)
    matches = tf.cast(keys[:, None] == levels, "float32")
    return tf.reduce_sum(matches * tf.range(1, tf.size(levels) + 1, dtype="float32"), axis=1) - 1
