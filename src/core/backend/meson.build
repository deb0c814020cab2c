# Workers build these into their own libraries.
backend_files = files(
  'backend.c',
  'ccl.c',
  'cuda.c',
  'gloo.c',
  'jax.c',
  'mpi.c',
  'nccl.c',
  'packages.c',
  'system.c',
  'tensorflow.c',
  'torch.c',
)
parts += static_library('backend', backend_files, kwargs: part)
