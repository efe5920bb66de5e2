"""From a call to its plan: the choice of a form, and the cache of plans."""
