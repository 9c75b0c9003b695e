"""Writing, converting and checking model files."""
