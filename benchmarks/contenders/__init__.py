"""What `benchmarks.speed` times: our models, and plain versions of them."""
