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
if get_option('buildtype') != 'debug'
  # An assertion must never end a user's job, and the leader's cost the square of its size.
  add_project_arguments('-DNDEBUG', language: 'c')
endif
if get_option('fuzzers')
  # A few bytes can ask for a job of a million ranks, whose verdict takes half a minute when instrumented.
  add_project_arguments('-DMAX_RANKS=1024', language: 'c')
endif
add_project_link_arguments('-Wl,--gc-sections', language: 'c')

threads = dependency('threads')
libdl = cc.find_library('dl', required: false)
# Where a system has no static library, Meson warns and links the shared one.
jansson = dependency('jansson', version: '>=2.11', method: 'pkg-config', static: true, required: false)
sodium = dependency('libsodium', version: '>=1.0.14', method: 'pkg-config', static: true, required: false)
python = import('python').find_installation(pure: false, required: get_option('python'))

if python.found() and python.get_variable('Py_GIL_DISABLED', 0) == 1
  error(
    '\n'.join(
      'heeler cannot be installed into a free-threaded Python, as its hooks and its library need the GIL.',
      'Install it into a usual Python, and give it this one: heeler run --no-hooks --no-python python3.14t train.py',
    ),
  )
endif

# Whether it was found, what it is, and its packages for apt and dnf.
needs = [
  [jansson.found(), 'Jansson 2.11 or newer', 'libjansson-dev', 'jansson-devel'],
  [sodium.found(), 'libsodium 1.0.14 or newer', 'libsodium-dev', 'libsodium-devel'],
]
if not jansson.found() and not sodium.found()
  needs += [[find_program('pkg-config', required: false).found(), 'pkg-config', 'pkg-config', 'pkgconf']]
endif
if python.found()
  headers = python.dependency(required: false)
  has_headers = headers.found() and cc.has_header('Python.h', dependencies: headers)
  needs += [[has_headers, 'Python\'s headers (-Dpython=disabled needs none)', 'python3-dev', 'python3-devel']]
endif
missing = []
apt = []
dnf = []
foreach need : needs
  if not need[0]
    missing += need[1]
    apt += need[2]
    dnf += need[3]
  endif
endforeach
if missing.length() > 0
  error(
    '\n'.join(
      'Building heeler needs ' + ' and '.join(missing) + '.',
      '  Debian, Ubuntu:          apt install ' + ' '.join(apt),
      '  Fedora, RHEL with EPEL:  dnf install ' + ' '.join(dnf),
      'Without root, install a wheel from `make dist`, which needs none of this: see docs/reference/installing.md.',
    ),
  )
endif

includes = include_directories('src', 'include')
system_libraries = [threads, libdl]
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
subdir('src/model')
subdir('src/core/backend')
subdir('src/core/injection')
subdir('src/core/job')
subdir('src/core/profile')
subdir('src/core/secret')
subdir('src/core/source')
subdir('src/core/verdict')
subdir('src/page')
subdir('src/worker/strike')
subdir('src/worker/lib')
subdir('src/worker/hooks')
subdir('src/worker/keep')
subdir('src/worker/standby')
subdir('src/view')
subdir('src/view/profile')
subdir('src/node/agent')
subdir('src/node/cluster')
subdir('src/node/keep')
subdir('src/node/launch')
subdir('src/node/output')
subdir('src/node/sampler')
subdir('src/node/probe')
subdir('src/node/proc')
subdir('src/node/store')
subdir('src/cli/doctor')
subdir('src/cli/drill')
subdir('src/cli/profile')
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

# A wheel has these in its metadata.
if not get_option('wheel')
  install_data(
    'LICENSE',
    'licenses/jansson.txt',
    'licenses/libsodium.txt',
    install_dir: get_option('datadir') / 'doc/heeler',
  )
endif

if get_option('fuzzers')
  subdir('tests/fuzz')
endif

if get_option('unit_tests')
  subdir('tests/unit')
endif
