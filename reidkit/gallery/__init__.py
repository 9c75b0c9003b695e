"""The gallery: its directory layout, cached vectors, templates and checks."""
