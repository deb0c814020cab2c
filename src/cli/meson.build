listing = 'cd "$0"; ls *.c | grep -vx main.c; echo ../base/clock.c'
cli = static_library(
  'cli',
  files(run_command('sh', '-c', listing, meson.current_source_dir(), check: true).stdout().split()),
  kwargs: part,
)

heeler = executable(
  'heeler',
  'main.c',
  include_directories: includes,
  objects: cli.extract_all_objects(recursive: false),
  link_with: parts,
  dependencies: executable_libraries,
  install: true,
)
parts += cli
