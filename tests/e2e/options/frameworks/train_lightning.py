"""Lightning, with a hang in training_step."""

import queue

import lightning
import torch
from common import BATCH, record, regression_data, should_hang, small_model
from lightning.pytorch.plugins.environments import TorchElasticEnvironment


class Regression(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        self.model = small_model()
        self.losses = []

    def training_step(self, batch, step):
        if should_hang(step):
            queue.Queue().get()  # <- culprit
        loss = torch.nn.functional.mse_loss(self.model(batch[0]), batch[1])
        self.losses.append(loss.item())
        return loss

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), lr=0.05)


model = Regression()
trainer = lightning.Trainer(
    accelerator="cpu", devices=2, strategy="ddp", max_epochs=1, logger=False, enable_checkpointing=False
)
# Otherwise Lightning would start workers of its own.
assert isinstance(trainer.strategy.cluster_environment, TorchElasticEnvironment)
trainer.fit(model, torch.utils.data.DataLoader(torch.utils.data.TensorDataset(*regression_data()), BATCH))
record(model.losses, model.parameters())
