libbpf = dependency('libbpf', version: '>= 1.1')
clang = find_program('clang-19', 'clang')
bpftool = find_program('bpftool', dirs: ['/usr/sbin', '/sbin'])

# linux/types.h needs the host's asm/ headers, which the BPF target does not look for.
multiarch = run_command(cc.cmd_array(), '-dumpmachine', check: true).stdout().strip()
sysroot = meson.get_external_property('sys_root', '')
architecture = {'x86_64': 'x86', 'aarch64': 'arm64'}.get(host_machine.cpu_family(), 'other')
bpf_arguments = [
  '-target', 'bpf', '-mcpu=v3', '-O2', '-g', '-ffreestanding',
  '-Wall', '-Wextra', '-D__TARGET_ARCH_' + architecture,
  '-I' + meson.project_source_root(),
  '--sysroot=' + sysroot,
  '-idirafter', sysroot + '/usr/include' / multiarch.replace('-pc-', '-'),
]
if get_option('werror')
  bpf_arguments += '-Werror'
endif

bpf_object = custom_target(
  input: 'sampler.bpf.c',
  output: 'sampler.full.bpf.o',
  depfile: 'sampler.bpf.d',
  command: [clang, bpf_arguments, '-MD', '-MF', '@DEPFILE@', '-c', '@INPUT@', '-o', '@OUTPUT@'],
)

# Linking keeps the BTF and drops the DWARF.
bpf_linked = custom_target(
  input: bpf_object,
  output: 'sampler.bpf.o',
  command: [bpftool, 'gen', 'object', '@OUTPUT@', '@INPUT@'],
)

bpf_skeleton = custom_target(
  input: bpf_linked,
  output: 'sampler.skel.h',
  command: [bpftool, 'gen', 'skeleton', '@INPUT@', 'name', 'sampler_bpf'],
  capture: true,
)

sampler = declare_dependency(
  link_with: static_library(
    'sampler',
    'clock.c',
    'cpu_events.c',
    'kernel_layout.c',
    'loaded_programs.c',
    'sampler.c',
    'sideband.c',
    bpf_skeleton,
    include_directories: root_include,
    dependencies: [glib, libbpf],
  ),
  include_directories: root_include,
  dependencies: [glib, libbpf],
)
