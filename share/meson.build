# The manual page and the shells' completion, which heeler prints from its table of options.
if not meson.can_run_host_binaries()
  subdir_done()
endif

# A wheel's data folder is the prefix itself.
share = get_option('wheel') ? get_option('datadir') / 'share' : get_option('datadir')

foreach file : [
  ['heeler.1', ['_manual'], 'man/man1'],
  ['heeler', ['completion', 'bash'], 'bash-completion/completions'],
  ['_heeler', ['completion', 'zsh'], 'zsh/site-functions'],
]
  custom_target(
    'share_' + file[0],
    output: file[0],
    command: [heeler, file[1]],
    capture: true,
    install: true,
    install_dir: share / file[2],
    install_tag: 'runtime',
  )
endforeach
