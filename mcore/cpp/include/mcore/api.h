// toolchain/source.py replaces the word below with what bindings/declarations.py generates.
#pragma once
#line 1 "<generated>"
mcore_declarations
