"""Distils the bundled embedders from a fine-tuned SigLIP 2 and Intel's retail-0277; see docs/models.md."""
