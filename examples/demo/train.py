"""Trains a small character-level language model with DDP, and has a bug that real jobs have.

One document in the corpus is empty. The loss of its batch is NaN, so the rank that draws it skips the
backward pass, as many training loops do. From then on that rank is one all-reduce behind its peers.

Nothing here knows about heeler.
"""

import inspect
import textwrap

import torch
import torch.distributed as dist
from torch import nn
from torch.nn.parallel import DistributedDataParallel

LENGTH = 48
PADDING = 0
STEPS_PER_EPOCH = 100
EMPTY_DOCUMENT = 2 * STEPS_PER_EPOCH + 71


class CharacterModel(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.embed = nn.Embedding(256, 32)
        self.recur = nn.GRU(32, 64, batch_first=True)
        self.predict = nn.Linear(64, 256)

    def forward(self, characters: torch.Tensor) -> torch.Tensor:
        logits: torch.Tensor = self.predict(self.recur(self.embed(characters))[0])
        return logits


def load_shard(rank: int) -> list[torch.Tensor]:
    """This rank's documents, cut from the source of a module that every Python has."""
    text = " ".join(inspect.getsource(textwrap).split()).encode()
    starts = torch.randint(len(text) - LENGTH, (4 * STEPS_PER_EPOCH,), generator=torch.manual_seed(0))
    documents = [text[start : start + LENGTH] for start in starts]
    documents[EMPTY_DOCUMENT] = b""
    padded = [torch.tensor([list(document.ljust(LENGTH, bytes([PADDING])))]) for document in documents]
    return padded[rank * STEPS_PER_EPOCH : (rank + 1) * STEPS_PER_EPOCH]


def train_epoch(model: nn.Module, optimizer: torch.optim.Optimizer, shard: list[torch.Tensor]) -> None:
    for step, document in enumerate(shard):
        logits = model(document[:, :-1])
        loss = nn.functional.cross_entropy(logits[0], document[0, 1:], ignore_index=PADDING)
        if not loss.isfinite():
            continue
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        if dist.get_rank() == 0 and step % 20 == 0:
            print(f"step {step:3}  loss {loss.item():.3f}")


def main() -> None:
    dist.init_process_group("gloo")
    shard = load_shard(dist.get_rank())
    model = DistributedDataParallel(CharacterModel())
    optimizer = torch.optim.AdamW(model.parameters(), lr=0.01)
    for _ in range(3):
        train_epoch(model, optimizer, shard)
        dist.barrier()
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
