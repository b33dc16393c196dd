/* The least that passes for a Go program: three functions, one with an inlined call. A real one has
 * a megabyte, in which a fuzzer's changes would seldom hit what is read. MINOR is 18 or 20. */
.macro slice name, size=1
    .quad \name, (\name\()_end - \name) / \size, (\name\()_end - \name) / \size
.endm

.macro function entry, name, flags, tables, data
    .long \entry, \name - names, 0, 0
    .long frame_sizes - values, file_numbers - values, lines - values, \tables, 0
#if MINOR >= 20
    .long 7
#endif
    .byte 0, \flags, 0, \data
.endm

    .text
    .globl _start
_start:
    .fill 48, 1, 0xcc

    .data
header:
    .long 0xfffffff0 + (MINOR / 20)
    .fill 68
names:
outer:  .asciz "main.outer"
inner:  .asciz "main.inner"
switch: .asciz "runtime.systemstack"
root:   .asciz "runtime.goexit"
names_end:
units:  .long 0
units_end:
files:  .asciz "main.go"
files_end:
values: .byte 0
frame_sizes:    .byte 2, 4, 48, 8, 47, 4, 0
file_numbers:   .byte 2, 16, 0
lines:          .byte 20, 4, 6, 12, 0
inline_indexes: .byte 0, 4, 2, 8, 1, 4, 0
values_end:
functions:
first:  function 0, outer, 0, 3, 4
    .long 0, 0, inline_indexes - values, -1, -1, -1, 0
second: function 16, switch, 2, 0, 0
third:  function 32, root, 1, 0, 0
    .long 0
functions_end:
index:  .long 0, first - functions, 16, second - functions, 32, third - functions, 48, 0
index_end:
inline_tree:
#if MINOR >= 20
    .long 0, inner - names, 1, 3
#else
    .long 0, 0, 0, inner - names, 1
#endif

    .section .noptrdata, "aw"
    .balign 8
    .quad header
    slice names
    slice units, 4
    slice files
    slice values
    slice functions
    slice index, 8
    .quad 0, _start, _start + 48, _start
    .fill MINOR - 3, 8
    .quad inline_tree, 0, 0
