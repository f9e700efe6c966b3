"""The data set: loading it, splitting it, sampling from it, and what in it could mislead."""
