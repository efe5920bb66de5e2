"""What the runtime needs of its own process: limits, Ctrl-C, threads and the import of torch."""
