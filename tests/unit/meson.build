cmocka = dependency('cmocka')

# Each folder sets `names`; NAME is built from its test_NAME.c and the files in `helpers`.
foreach folder : [
  'base',
  'cli',
  'cluster',
  'drill',
  'fault',
  'job',
  'keep',
  'launch',
  'lib',
  'model',
  'output',
  'policy',
  'probe',
  'proc',
  'profile',
  'pulse',
  'report',
  'secret',
  'source',
  'store',
  'verdict',
]
  names = []
  helpers = []
  subdir(folder)
  foreach name : names
    program = executable(
      'test_@0@_@1@'.format(folder, name),
      folder / 'test_@0@.c'.format(name),
      helpers,
      c_args: '-DTEST_FOLDER="@0@"'.format(meson.current_source_dir() / folder),
      include_directories: includes,
      link_with: parts,
      dependencies: [cmocka, executable_libraries],
    )
    test(name, program, suite: folder, timeout: 300)
  endforeach
endforeach

# With the library alone, so that `make threads` has little to build.
program = executable(
  'test_lib_threads',
  'lib/test_threads.c',
  include_directories: includes,
  link_with: [runtime, borrowed],
  dependencies: [cmocka, system_libraries],
)
test('threads', program, suite: 'threads', timeout: 300)
