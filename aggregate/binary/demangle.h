/* C++ and Rust names as people wrote them, without parameter lists or Rust's hashes. */
#pragma once

#define MAX_DEMANGLED_BYTES 2048

/* NULL if `symbol` is not mangled. A longer name than the limit ends in "...". The caller frees. */
char *demangle(const char *symbol);
