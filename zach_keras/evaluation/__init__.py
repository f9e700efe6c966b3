"""Metrics, intervals, protocols, cross-validation and heat maps."""
