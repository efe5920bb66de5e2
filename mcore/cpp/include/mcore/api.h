// source.py replaces this word with what declarations.py generates from the Python API.
#pragma once
#line 1 "<generated>"
mcore_declarations
