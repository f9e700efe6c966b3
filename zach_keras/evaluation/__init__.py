"""Metrics, intervals, explanations and the spatial probe."""
