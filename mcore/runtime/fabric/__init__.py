"""What connects the cores of a launch, and the variants of it that choose who runs next."""
