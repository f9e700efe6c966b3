"""A folder of benchmark runs: its format, its results, and running what is missing."""
