"""The one definition of what passes between C++ and Python."""
