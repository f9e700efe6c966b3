"""What a run leaves behind: its record, its folder, and fingerprints of what it learned from."""
