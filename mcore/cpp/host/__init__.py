"""A C++ program's host side: its `main`, its device memory and its launches."""
