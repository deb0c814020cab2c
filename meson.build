project(
  'heeler',
  'c',
  version: '0.1.0',
  license: 'MIT',
  meson_version: '>=1.3',
  default_options: ['c_std=gnu11', 'warning_level=2', 'buildtype=debugoptimized'],
)

cc = meson.get_compiler('c')
add_project_arguments(
  '-D_GNU_SOURCE',
  '-DHEELER_VERSION="@0@"'.format(meson.project_version()),
  cc.get_supported_arguments(
    '-Wshadow',
    '-Wformat=2',
    '-Wno-format-nonliteral',
    '-Wmissing-prototypes',
    '-Wstrict-prototypes',
    '-Wvla',
    '-ffunction-sections',
    '-fdata-sections',
  ),
  language: 'c',
)
add_project_link_arguments('-Wl,--gc-sections', language: 'c')

threads = dependency('threads')
libm = cc.find_library('m')
libdl = cc.find_library('dl', required: false)
jansson = dependency('jansson', static: true, required: false)
sodium = dependency('libsodium', static: true, required: false)
assert(jansson.found(), 'Jansson is missing: install libjansson-dev (Debian) or jansson-devel (RHEL)')
assert(sodium.found(), 'libsodium is missing: install libsodium-dev (Debian) or libsodium-devel (RHEL)')

python = import('python').find_installation(pure: false, required: get_option('python'))

includes = include_directories('src', 'include')
system_libraries = [threads, libm, libdl]
executable_libraries = [jansson, sodium, system_libraries]

# Each folder of src/ is a static library built with these settings, and adds itself to `parts`.
part = {
  'include_directories': includes,
  'dependencies': executable_libraries,
  'gnu_symbol_visibility': 'hidden',
  'pic': true,
}
parts = []

subdir('src/base')
subdir('src/proc')
subdir('src/pulse')
subdir('src/fault')
subdir('src/lib')
subdir('src/hooks')
subdir('src/standby')
subdir('src/probe')
subdir('src/verdict')
subdir('src/report')
subdir('src/job')
subdir('src/launch')
subdir('src/output')
subdir('src/store')
subdir('src/cluster')
subdir('src/agent')
subdir('src/doctor')
subdir('src/cli')
subdir('share')

if python.found()
  install_subdir(
    'python/heeler',
    install_dir: python.get_install_dir(),
    install_tag: 'python-runtime',
    exclude_directories: ['__pycache__'],
  )
endif

if get_option('unit_tests')
  subdir('tests/unit')
endif
