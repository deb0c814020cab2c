# NAME is built from fuzz_NAME.c and these files, and starts from the inputs in corpus/NAME.
targets = {
  'deadlines': [],
  'duration': [],
  'fault_spec': [],
  'host_list': [],
  'leader': ['node.c', 'mutate_json.c'],
  'link': [],
  'listing': [],
  'manifest': ['mutate_json.c'],
  'member': ['node.c', 'mutate_json.c'],
  'options': [],
  'output': [],
  'page': ['mutate_json.c'],
  'python': ['python_image.c'],
  'recording': ['mutate_json.c'],
  'report': ['mutate_json.c'],
  'store': [],
}

shared = static_library('fuzz', 'fuzz.c', kwargs: part)
programs = []
foreach name, helpers : targets
  programs += executable(
    name,
    'fuzz_@0@.c'.format(name),
    helpers,
    include_directories: includes,
    link_with: [shared, parts],
    link_args: '-fsanitize=fuzzer',
    dependencies: executable_libraries,
  )
endforeach
alias_target('fuzzers', programs)
