# This code runs inside users' processes, so it is built without the executable's libraries.
in_process = part + {'dependencies': system_libraries}

runtime = static_library(
  'runtime',
  files('deadlines.c', 'own_page.c', 'typed_text.c'),
  kwargs: in_process,
)
parts += runtime

borrowed = static_library(
  'runtime_borrowed',
  files(
    '../base/clock.c',
    '../base/duration.c',
    '../base/error.c',
    '../base/signal_name.c',
    '../base/thread.c',
    '../pulse/page.c',
    '../pulse/sections_write.c',
  ),
  kwargs: in_process,
)

if python.found()
  python.extension_module(
    '_native',
    files('python/module.c'),
    include_directories: includes,
    link_with: [runtime, borrowed],
    link_args: '-Wl,--exclude-libs,ALL',
    dependencies: system_libraries,
    limited_api: '3.9',
    subdir: 'heeler',
    install: true,
  )
endif
