/* The source lines and inlined calls at an address, from DWARF, through libdw. That trusts its
 * input and exits when memory runs out, so this is only for a process that can be lost. */
#pragma once

#include "aggregate/binary/source_line.h"

struct dwarf_lines;

/* `shared_fd` is that of the file that dwz shares, or -1. NULL if there is no DWARF to read. It
 * lasts as long as the process. */
struct dwarf_lines *dwarf_lines_open(int fd, int shared_fd);

/* Adds lines whose system_name is set and whose name is not. That too may be NULL. */
void dwarf_lines_find(struct dwarf_lines *dwarf, uint64_t address, struct source_lines *lines);

/* Takes the file's pages out of this process's resident memory. */
void dwarf_lines_release_pages(const struct dwarf_lines *dwarf);
