parts += static_library('profile_command', files('command.c', 'outsider.c'), kwargs: part)
