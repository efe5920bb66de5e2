"""The stress command: a search for a failing case, which is then shrunk."""
