"""What the `zach-keras` commands do, as Python functions."""
