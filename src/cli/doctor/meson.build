parts += static_library('doctor', files('doctor.c', 'gpus.c', 'host.c', 'processes.c', 'trial.c'), kwargs: part)
