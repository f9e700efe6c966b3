"""Recipes, the runtime, and the one training loop."""
