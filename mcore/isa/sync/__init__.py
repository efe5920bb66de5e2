"""Flags and barriers, between the pipes of a core and between cores."""
