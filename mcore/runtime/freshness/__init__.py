"""Whether a kernel would still do what it did: the test for warm workers, and for replay."""
