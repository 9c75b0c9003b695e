"""The queries and the edits that the routes call."""
