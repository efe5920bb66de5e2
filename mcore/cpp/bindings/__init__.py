"""The C++ declarations of the kernel language, generated from its Python signatures."""
