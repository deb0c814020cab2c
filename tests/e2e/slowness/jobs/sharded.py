"""A data-parallel JAX job. The file `plan` says how it is slow just now."""

import os
import time
from pathlib import Path

import jax
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec

RANK, SIZE, ADDRESS = int(os.environ["RANK"]), int(os.environ["WORLD_SIZE"]), os.environ["ADDRESS"]

jax.distributed.initialize(
    ADDRESS, SIZE, RANK, [0], cluster_detection_method="deactivate", coordinator_bind_address=ADDRESS
)
sharding = NamedSharding(Mesh(np.array(jax.devices()), ("data",)), PartitionSpec("data"))
batch = jax.make_array_from_process_local_data(sharding, np.ones((2, 8), "f"))
train = jax.jit(lambda batch: batch.mean())
plan = None
while True:
    before, plan = plan, Path("plan").read_text()
    if plan == "steady" and RANK == 1:
        time.sleep(0.06)  # <- steady
    time.sleep(0.07)
    float(train(batch))
    if plan != before:
        os.write(1, f"{RANK} {os.getpid()} follows {plan}\n".encode())
