"""Running built C++ code, and turning each of its calls into a call of Python."""
