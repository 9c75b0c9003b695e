"""The inference server: one process for each GPU, which batches the images of all worker processes."""
