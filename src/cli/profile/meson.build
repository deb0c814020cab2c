parts += static_library('profile_command', files('record.c'), kwargs: part)
