parts += static_library(
  'launch',
  files(
    'cpus.c',
    'environment.c',
    'gpu.c',
    'gpu_amd.c',
    'gpu_nvidia.c',
    'gpu_nvml.c',
    'gpu_sensors.c',
    'hooks_folder.c',
    'launch.c',
    'macros.c',
    'numa.c',
    'program.c',
    'sysfs.c',
  ),
  kwargs: part,
)
