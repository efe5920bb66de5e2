"""The host's side of replay: which launches repeat an earlier one, and what it keeps of them."""
