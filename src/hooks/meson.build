if python.found()
  python.extension_module(
    '_native',
    files(
      '../base/clock.c',
      '../base/thread.c',
      '../fault/names.c',
      '../fault/strike.c',
      '../fault/strike_python.c',
      '../pulse/evidence.c',
      '../pulse/faults_fire.c',
      '../pulse/page.c',
      'callback.c',
      'fatal.c',
      'faults.c',
      'guest.c',
      'interpreter.c',
      'module.c',
      'observer.c',
      'pedometer.c',
      'rank.c',
      'recorder.c',
      'sampler.c',
    ),
    include_directories: includes,
    dependencies: system_libraries,
    # The handler of fatal signals must not need the dynamic linker, and it outlives the interpreter.
    link_args: ['-Wl,-z,now', '-Wl,-z,nodelete'],
    limited_api: '3.9',
    subdir: 'heeler/_hooks',
    install: true,
  )
endif
