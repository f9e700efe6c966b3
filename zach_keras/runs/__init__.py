"""The run folder: its format, its results, and running what is missing."""
