if python.found()
  python.extension_module(
    '_native',
    files(
      '../../page/stash.c',
      '../../page/tree.c',
      'audit.c',
      'copier.c',
      'finite.c',
      'link.c',
      'module.c',
      'repeats.c',
      'slots.c',
      'tripwire.c',
      'waiting.c',
      'way.c',
    ),
    include_directories: includes,
    link_with: [runtime, borrowed],
    # The copier's thread outlives the interpreter.
    link_args: ['-Wl,--exclude-libs,ALL', '-Wl,-z,nodelete'],
    dependencies: system_libraries,
    # Even in a debug build, or each test of a large model would spend its time in the copy.
    override_options: ['optimization=2'],
    gnu_symbol_visibility: 'hidden',
    limited_api: '3.9',
    subdir: 'heeler/_hooks/keep',
    install: true,
  )
endif
