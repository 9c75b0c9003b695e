"""Scoring models, in NumPy."""
