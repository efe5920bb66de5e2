from mcore.region import Array

def reduce_groups(kind: int, values: Array, group: int, results: Array, /) -> bool:
    """Fill `results` from contiguous float32 `values`, or return False to leave them to numpy."""
