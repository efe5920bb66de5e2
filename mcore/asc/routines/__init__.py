"""Calls of the basic API that the chip's library builds from several instructions."""
