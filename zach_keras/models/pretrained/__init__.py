"""Models that start from published weights. Each resizes to 224 px and scales its own input."""
