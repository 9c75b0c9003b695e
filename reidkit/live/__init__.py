"""Live runs: unattended camera streams, processed by the same pipeline as files."""
