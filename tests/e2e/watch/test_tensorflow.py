"""MultiWorkerMirroredStrategy. docs/reference/frameworks.md says how to run these."""

import importlib.util
import os
import sys

import pytest
from harness import free_port, marked_lines

PYTHON = os.environ.get("TENSORFLOW_PYTHON") or (importlib.util.find_spec("tensorflow") and sys.executable)

pytestmark = [pytest.mark.heavy, pytest.mark.skipif(not PYTHON, reason="TensorFlow is not installed")]

SCRIPT = """
    import json, os, sys, time
    rank, fault, workers = int(sys.argv[1]), sys.argv[2], sys.argv[3:]
    task = {"type": "worker", "index": rank}
    os.environ["TF_CONFIG"] = json.dumps({"cluster": {"worker": workers}, "task": task})
    import tensorflow as tf
    resolver = tf.distribute.cluster_resolver.TFConfigClusterResolver()
    strategy = tf.distribute.MultiWorkerMirroredStrategy(resolver)
    with strategy.scope():
        w = tf.Variable(tf.ones(4))

    def replica():
        with tf.GradientTape() as tape:
            loss = tf.reduce_sum(w * w)
        return tf.distribute.get_replica_context().all_reduce("SUM", tape.gradient(loss, w))

    train = tf.function(lambda: strategy.run(replica))
    for step in range(40):
        if rank == 1 and step == 20 and fault != "none":
            {"hang": time.sleep, "raise": [].pop}[fault](9999)  # <- culprit
        train().numpy()
"""

KERAS = """
    import time, keras, numpy as np
    model = keras.Sequential([keras.Input((4,)), keras.layers.Dense(1)])
    model.compile("sgd", "mse")
    x = np.ones((20, 4), "f")
    model.predict(x, batch_size=2, verbose=0)
    model.fit(x, x[:, 0], batch_size=2, epochs=2, validation_data=(x, x[:, 0]), verbose=0)
    raise ValueError
"""


def watch(lab, fault, *options):
    script = lab.write("train.py", SCRIPT)
    workers = [f"127.0.0.1:{free_port()}" for _ in range(2)]
    launcher = 'for rank in 0 1; do "$0" train.py $rank "$@" & done; wait'
    return lab.watch(*options, "--", "sh", "-c", launcher, PYTHON, fault, *workers).wait(), script


def test_a_healthy_job_is_left_alone(lab):
    job, _ = watch(lab, "none", "--hang-timeout", "auto", "--stall-after", 0)
    assert (job.code, job.incidents) == (0, []), job


@pytest.mark.parametrize("fault", ["hang", "raise"])
def test_the_rank_at_fault_is_blamed(lab, fault):
    job, script = watch(lab, fault, "--hang-timeout", 10)
    incident = job.incidents[-1]
    assert incident["step"] == 20, job
    assert [(culprit["rank"], {culprit["line"]}) for culprit in incident["culprits"]] == [
        (1, marked_lines(script))
    ]


def test_only_the_training_batches_of_keras_are_steps(lab):
    job = lab.run("--no-python", PYTHON, lab.write("train.py", KERAS), env={"KERAS_BACKEND": "tensorflow"})
    assert job.incidents[-1]["step"] == 20, job
