aggregate_sources += files(
  'binary.c',
  'cfi_evaluate.c',
  'cfi_program.c',
  'cfi_table.c',
  'demangle.c',
  'dynamic_symbols.c',
  'elf_file.c',
  'go_table.c',
  'machine_code_x86_64.c',
  'rule_compile.c',
  'symbol_table.c',
)
