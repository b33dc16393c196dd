/* What the libFuzzer targets share. Each defines fuzz(); fuzz.c calls it, and keeps the time. */
#pragma once

#include "aggregate/binary/cursor.h"

/* Whether the parser made sense of the input. The suite demands that of every seed. */
bool fuzz(struct cursor input);

/* A new descriptor of a file with these contents. */
int fuzz_file(struct cursor contents);

/* A cfi_read_fn whose bytes follow from the address, and that fails at some. */
bool fuzz_read_memory(void *memory, uint64_t address, void *out, uint32_t size);

/* Takes the bytes up to the next NUL or the end, in a block of just their size. The caller frees
 * it. */
char *fuzz_text(struct cursor *input);
