"""GM as the host sees it: the arena, a launch's array arguments, and the poison in them."""
