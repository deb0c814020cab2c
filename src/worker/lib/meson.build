# This code runs inside users' processes, so it is built without the executable's libraries.
in_process = part + {'dependencies': system_libraries}

runtime = static_library(
  'runtime',
  files(
    'announce.c',
    'own_page.c',
    'saves_write.c',
    'section.c',
    'section_api.c',
    'section_limits.c',
    'ticker.c',
    'watchdog.c',
    'watchdog_api.c',
  ),
  kwargs: in_process,
)
parts += runtime

borrowed = static_library(
  'runtime_borrowed',
  files(
    '../../base/clock.c',
    '../../base/descriptors.c',
    '../../base/duration.c',
    '../../base/error.c',
    '../../base/signal_name.c',
    '../../base/thread.c',
    '../../base/typed_text.c',
    '../strike/strike.c',
    '../../base/process.c',
    '../../base/send.c',
    '../../page/claims.c',
    '../../page/deadlines.c',
    '../../page/evidence.c',
    '../../page/faults_fire.c',
    '../../page/file_names.c',
    '../../page/page.c',
    '../../page/sections_write.c',
  ),
  backend_files,
  kwargs: in_process,
)

# nodelete: the library's threads outlive a dlclose.
shared = {
  'sources': files('severed.c'),
  'include_directories': includes,
  'link_whole': runtime,
  'link_with': borrowed,
  'dependencies': system_libraries,
  'link_args': ['-Wl,--version-script=' + meson.current_source_dir() / 'libheeler.map', '-Wl,-z,nodelete'],
  'link_depends': 'libheeler.map',
  'install': true,
}

if get_option('wheel')
  # A wheel holds no symbolic links, so the one file has the soname as its name.
  package = python.get_install_dir() / 'heeler'
  shared_library('heeler', name_suffix: 'so.0', install_dir: package / 'lib', kwargs: shared)
  install_data('../../../include/heeler.h', install_dir: package / 'include', install_tag: 'devel')
  configure_file(
    input: 'heeler.pc.in',
    output: 'heeler.pc',
    configuration: {'VERSION': meson.project_version()},
    install_dir: package / 'lib/pkgconfig',
    install_tag: 'devel',
  )
else
  shared_library('heeler', version: meson.project_version(), soversion: 0, kwargs: shared)
  install_headers('../../../include/heeler.h')
  import('pkgconfig').generate(
    name: 'heeler',
    description: 'Progress, deadlines and a watchdog for supervised programs',
    libraries: ['-L${libdir}', '-lheeler'],
  )
endif

if python.found()
  python.extension_module(
    '_native',
    files(
      '../strike/strike_python.c',
      'python/alarms.c',
      'python/delivery.c',
      'python/frames.c',
      'python/interrupt.c',
      'python/limits_binding.c',
      'python/module.c',
      'python/process_binding.c',
      'python/section_type.c',
      'python/stack_dump.c',
      'python/test_binding.c',
      'python/watchdog_type.c',
      'python/yields.c',
    ),
    include_directories: includes,
    link_with: [runtime, borrowed],
    link_args: '-Wl,--exclude-libs,ALL',
    dependencies: system_libraries,
    limited_api: '3.9',
    subdir: 'heeler',
    install: true,
  )
endif
