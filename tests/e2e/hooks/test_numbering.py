"""Steps have the numbers that the job itself gives them."""

import textwrap

import pytest
from hooks.evidence import COUNTERS

NUMBER = COUNTERS + "def number():\n    return counters()['step_number']\n"


def write(lab, source):
    return lab.write("script.py", NUMBER + textwrap.dedent(source))


@pytest.mark.torch
def test_a_resumed_job_fails_at_its_own_step_and_faults_count_as_before(lab):
    script = write(
        lab,
        """
        import torch
        model = torch.nn.Linear(2, 1)
        optimizer = torch.optim.Adam(model.parameters())
        attempt = int(os.environ["HEELER_RESTART_COUNT"])
        if attempt:
            optimizer.load_state_dict(torch.load("saved"))
        assert attempt < 2, "a bad batch"
        while True:
            torch.save(optimizer.state_dict(), "saved")
            for _ in range(3):
                model(torch.ones(2)).backward()
            optimizer.step()
        """,
    )
    job = lab.run("--warm", "--max-restarts", 2, "--inject", "kill:step=5,attempt=0-1", script)
    assert [incident["step"] for incident in job.incidents] == [5, 9, 8], job
    assert job.report["pace"]["step"] == [8]


@pytest.mark.torch
def test_which_count_gives_the_number(lab):
    script = write(
        lab,
        """
        import copy, gc, heeler, torch
        from torch.optim import SGD, Adam
        weight = torch.nn.Parameter(torch.ones(2))

        def numbers(*optimizers):
            weight.grad = torch.ones(2)
            return [(optimizer.step(), number())[1] for optimizer in optimizers]

        def resumed(count, kind=Adam, **options):
            optimizer = kind([weight], **options)
            state = dict(step=torch.tensor(float(count)), exp_avg=torch.ones(2), exp_avg_sq=torch.ones(2))
            optimizer.load_state_dict({**optimizer.state_dict(), "state": {0: state}})
            return optimizer

        countless, critic, actor = SGD([weight]), Adam([weight]), Adam([weight])
        assert numbers(countless, countless) == [-1, -1]
        assert numbers(*[actor, critic, critic, countless] * 3) == [1, 1, 2, 2, 2, 3, 4, 4, 4, 5, 6, 6]
        # One that takes over from nothing does not count the job's steps.
        numbers(*[critic] * 20)
        assert numbers(*[Adam([weight])] * 30)[::29] == [26, -1]

        late, early = resumed(700), resumed(300)
        assert (number(), numbers(early, late, early)) == (700, [700, 701, 701])
        unpickled = copy.deepcopy(late)
        unpickled.param_groups[0]["params"][0].grad = torch.ones(2)
        del late, early
        gc.collect()
        assert numbers(unpickled) == [702]

        class Twice(Adam):
            def step(self):
                super().step()
        assert numbers(*[resumed(800, Twice)] * 6) == [801, 802, 803, 804, 805, 806]

        for start, fused in ((900, False), (1000, True)):
            optimizer, scaler, seen = resumed(start, fused=fused), torch.amp.GradScaler("cpu"), []
            for scale in [1] * 5 + [float("inf"), 1]:
                optimizer.zero_grad()
                scaler.scale(weight.sum() * scale).backward()
                scaler.step(optimizer), scaler.update()
                seen.append(number() - start)
            assert seen == [1, 2, 3, 4, 5, 5, 6], seen

        compiled = torch.compile(lambda: optimizer.step(), backend="eager")
        optimizer = resumed(1100)
        assert [(compiled(), number())[1] for _ in range(2)] == [1101, 1102]

        if not (child := os.fork()):
            numbers(resumed(5000))
            os._exit(0)
        assert (os.waitpid(child, 0)[1], number()) == (0, 1102)

        kept = heeler.keep(optimizer)
        assert numbers(optimizer, optimizer) == [1, 2] and kept.step == 2
        heeler.beat(77)
        assert numbers(optimizer, resumed(2000)) == [77, 77]
        """,
    )
    job = lab.run("--stall-after=off", script)
    assert job.code == 0 and "heeler:" not in job.stderr, job


def test_kept_steps_go_on_over_attempts(lab):
    script = write(
        lab,
        """
        import heeler
        kept = heeler.keep({})
        print(number())
        for turn in kept.loop(range(9)):
            assert number() == kept.step == turn
            assert turn < 6
        """,
    )
    job = lab.run("--keep-every", 1, "--max-restarts", 1, script)
    assert [incident["step"] for incident in job.incidents] == [6, 6], job
    assert job.stdout.split() == ["0", str(job.report["attempts"][1]["resumed"]["step"])]


@pytest.mark.torch
def test_trainers_give_their_global_step_from_their_checkpoints_on(lab):
    """With SGD, which has no count to fall back on."""
    script = write(
        lab,
        """
        import lightning, torch, transformers
        seen = []
        data = [{"x": torch.ones(2)}] * 64

        class Model(lightning.LightningModule):
            def __init__(self):
                super().__init__()
                self.layer = torch.nn.Linear(2, 1)
            def forward(self, x):
                seen.append(number())
                return {"loss": self.layer(x).sum()}
            def training_step(self, batch):
                return self(**batch)
            def configure_optimizers(self):
                return torch.optim.SGD(self.parameters())

        for steps, checkpoint in ((3, None), (5, "out/checkpoint-3")):
            options = transformers.TrainingArguments(
                "out", max_steps=steps, optim="sgd", gradient_accumulation_steps=2, use_cpu=True
            )
            transformers.Trainer(Model(), options, train_dataset=data).train(checkpoint)
        assert (seen, number()) == ([0, 0, 1, 1, 2, 2, 3, 3, 4, 4], 5), seen

        seen.clear()
        for steps, checkpoint in ((2, None), (4, "lit.ckpt")):
            trainer = lightning.Trainer(max_steps=steps, accumulate_grad_batches=2, logger=False)
            trainer.fit(Model(), torch.utils.data.DataLoader(data), ckpt_path=checkpoint)
            trainer.save_checkpoint("lit.ckpt")
        assert (seen, number()) == ([0, 0, 1, 1, 2, 2, 3, 3], 4), seen

        Model().configure_optimizers().step()
        assert number() == -1
        """,
    )
    job = lab.run("--stall-after=off", script)
    assert job.code == 0 and "heeler:" not in job.stderr, job


def test_of_deepspeeds_engines_the_first_that_trains_gives_the_number(lab):
    """DeepSpeed is not installed, so this has only its names."""
    (lab.folder / "deepspeed/runtime").mkdir(parents=True)
    (lab.folder / "deepspeed/runtime/engine.py").write_text(
        textwrap.dedent(
            """
            class DeepSpeedEngine:
                def __init__(self, optimizer):
                    self.optimizer, self.global_steps = optimizer, 0
                def load_checkpoint(self, steps):
                    self.global_steps = steps
                def _take_model_step(self):
                    self.global_steps += 1
            """
        )
    )
    script = write(
        lab,
        """
        from deepspeed.runtime.engine import DeepSpeedEngine
        frozen, actor, critic = map(DeepSpeedEngine, (None, "adam", "adam"))
        for engine, steps in ((frozen, 900), (actor, 40), (critic, 80)):
            print(engine.load_checkpoint(steps) or number())
        for engine in (actor, critic):
            print(engine._take_model_step() or number())
        """,
    )
    assert lab.run(script).stdout.split() == ["-1", "40", "40", "41", "41"]
