if python.found()
  python.extension_module(
    '_native',
    files('module.c'),
    include_directories: includes,
    limited_api: '3.9',
    subdir: 'heeler/_warm',
    install: true,
  )
endif
