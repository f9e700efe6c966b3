"""The work of the benchmarks that keep no run folder."""
