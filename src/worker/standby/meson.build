if python.found()
  python.extension_module(
    '_native',
    files('confine.c', 'module.c', 'prefault.c', 'witness.c'),
    dependencies: dependency('dl'),
    include_directories: includes,
    limited_api: '3.9',
    subdir: 'heeler/_warm',
    install: true,
  )
  shared_module(
    'notes',
    files('notes.c'),
    include_directories: includes,
    install_dir: python.get_install_dir() / 'heeler/_warm',
    install_tag: 'python-runtime',
    install: true,
  )
endif
