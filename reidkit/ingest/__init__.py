"""Reading files: what remains to be read, and the local and Ray executors that do it under one retry rule."""
