"""The release."""

__version__ = "0.1.0"

FORMAT_VERSION = 4
"""The version of run folders and of what a `.keras` file keeps; see docs/run-folder.md."""
