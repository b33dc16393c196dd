aggregate_sources += files(
  'binary.c',
  'cfi_evaluate.c',
  'cfi_program.c',
  'cfi_table.c',
  'code_path.c',
  'demangle.c',
  'dynamic_symbols.c',
  'elf_file.c',
  'go_table.c',
  'machine_code.c',
  'plt_names.c',
  'rule_compile.c',
  'symbol_table.c',
)
if host_machine.cpu_family() == 'aarch64'
  aggregate_sources += files('machine_code_arm64.c')
else
  aggregate_sources += files('machine_code_x86_64.c', 'x86_decode.c')
endif
