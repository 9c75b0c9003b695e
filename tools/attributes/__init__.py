"""Fits the attribute model of `reidkit search --describe`."""
