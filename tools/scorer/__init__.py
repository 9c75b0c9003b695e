"""Fits the scorer of an embedder on staged sites, and validates it by leaving one data set out."""
