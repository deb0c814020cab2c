"""A DataLoader worker raises, and the rank raises it again from the loop's line."""

import torch
import torch.distributed as dist


class Records(torch.utils.data.Dataset):
    def __len__(self):
        return 20

    def __getitem__(self, index):
        return torch.ones(4).view(3 if (rank, index) == (2, 10) else 4)  # <- culprit


dist.init_process_group("gloo")
rank = dist.get_rank()
for batch in torch.utils.data.DataLoader(Records(), num_workers=1):
    dist.all_reduce(batch)
