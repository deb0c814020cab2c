"""Hugging Face's Trainer, over Accelerate, with a hang in a callback."""

import time

import torch
from common import BATCH, STEPS, record, should_hang
from transformers import GPT2Config, GPT2LMHeadModel, Trainer, TrainerCallback, TrainingArguments


class Uploader(TrainerCallback):
    def on_step_end(self, args, state, control, **kwargs):
        if should_hang(state.global_step):
            time.sleep(3600)  # <- culprit


torch.manual_seed(0)
sizes = {"vocab_size": 16, "n_positions": 8, "n_embd": 16, "n_layer": 1, "n_head": 2}
model = GPT2LMHeadModel(GPT2Config(**sizes, bos_token_id=0, eos_token_id=0))
counting = [(torch.arange(8) + start) % 16 for start in range(2 * STEPS * BATCH)]
arguments = TrainingArguments(
    "output",
    use_cpu=True,
    ddp_backend="gloo",
    max_steps=STEPS,
    per_device_train_batch_size=BATCH,
    learning_rate=0.02,
    logging_steps=1,
    save_strategy="no",
    report_to="none",
)
data = [{"input_ids": tokens, "labels": tokens} for tokens in counting]
trainer = Trainer(model, arguments, train_dataset=data, callbacks=[Uploader()])
assert trainer.accelerator.num_processes == 2
trainer.train()
record([entry["loss"] for entry in trainer.state.log_history if "loss" in entry], model.parameters())
torch.distributed.destroy_process_group()
