project(
  'pprof_exporter',
  'c',
  version: '0.1.0',
  meson_version: '>= 1.0',
  default_options: [
    'c_std=gnu17',
    'buildtype=debugoptimized',
    'warning_level=2',
    'b_pie=true',
  ],
)

cc = meson.get_compiler('c')

add_project_arguments(
  '-D_GNU_SOURCE',
  '-DXXH_INLINE_ALL',
  '-DPPROF_EXPORTER_VERSION="@0@"'.format(meson.project_version()),
  cc.get_supported_arguments(
    '-Wconversion',
    '-Wformat=2',
    '-Wmissing-prototypes',
    '-Wshadow',
    '-Wvla',
    '-Wno-missing-field-initializers',
    '-fcf-protection',
    '-mbranch-protection=standard',
    '-fstack-clash-protection',
    '-fstack-protector-strong',
  ),
  language: 'c',
)
if get_option('optimization') != '0' and get_option('b_sanitize') == 'none'
  add_project_arguments('-U_FORTIFY_SOURCE', '-D_FORTIFY_SOURCE=3', language: 'c')
endif
add_project_link_arguments('-Wl,-z,relro,-z,now,-z,noexecstack', language: 'c')

root_include = include_directories('.')
glib = dependency('glib-2.0', version: '>= 2.68', include_type: 'system')
xxhash = dependency('libxxhash').partial_dependency(compile_args: true)

programs = {}
subdir('bpf')
subdir('aggregate')
subdir('exporter')

foreach name, program : programs
  executable(name, dependencies: program, install: true)
endforeach

subdir('contrib')
subdir('tests')
