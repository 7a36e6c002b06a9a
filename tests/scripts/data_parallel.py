"""An ordinary DistributedDataParallel script: `data_parallel.py FOLDER LR EPOCHS [HELD_EPOCH]`.

Unless it has resumed, it stays in HELD_EPOCH until it is stopped or loses a rank.
"""

import sys
import time
from pathlib import Path

import torch
from torch import distributed, nn

folder, lr, epochs = Path(sys.argv[1]), float(sys.argv[2]), int(sys.argv[3])
distributed.init_process_group("gloo")
rank = distributed.get_rank()
model = nn.parallel.DistributedDataParallel(nn.Linear(1, 1, bias=False))
nn.init.zeros_(model.module.weight)
done = 0
if (folder / "state.pt").exists():
    weights, done = torch.load(folder / "state.pt")
    model.load_state_dict(weights)

for epoch in range(done + 1, epochs + 1):
    while not done and sys.argv[4:] == [str(epoch)]:
        distributed.barrier()
        time.sleep(0.1)
    # Each rank has a target of its own, so only their mean gradient leads to the mean target.
    model.zero_grad()
    (model(torch.ones(1)) - 2 * rank).square().div(2).sum().backward()
    model.module.weight.data -= lr * model.module.weight.grad
    if rank == 0:
        torch.save((model.state_dict(), epoch), folder / "state.tmp")
        (folder / "state.tmp").rename(folder / "state.pt")
        loss = 1 - model.module.weight.item()
        print(f"epoch={epoch} loss={loss} ranks={distributed.get_world_size()}")
distributed.destroy_process_group()
