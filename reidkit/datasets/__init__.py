"""From directory layouts to samples."""
