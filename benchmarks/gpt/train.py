"""A small GPT under DistributedDataParallel: train.py STEPS MICRO_BATCH,PASSES,BUCKET_BYTES ...

It prints the seconds of STEPS steps for each setting. It uses nothing of simmodel, and finds its
rank in torchrun's variables. Without them it runs alone.
"""

import os
import sys
import time
from contextlib import nullcontext

import torch
import torch.distributed as dist
from torch import nn
from torch.nn import functional
from torch.nn.parallel import DistributedDataParallel

LAYERS, HIDDEN, HEADS, VOCABULARY, SEQUENCE = 4, 192, 3, 512, 128
"""As train.yaml states them."""
WARM_UP_STEPS = 2
"""DDP fills its buckets in the order of the gradients only from its second step."""


class Layer(nn.Module):
    def __init__(self):
        super().__init__()
        self.norm, self.qkv = nn.LayerNorm(HIDDEN), nn.Linear(HIDDEN, 3 * HIDDEN)
        self.out = nn.Linear(HIDDEN, HIDDEN)
        self.feed_forward = nn.Sequential(
            nn.LayerNorm(HIDDEN),
            nn.Linear(HIDDEN, 4 * HIDDEN),
            nn.GELU(),
            nn.Linear(4 * HIDDEN, HIDDEN),
        )

    def forward(self, x):
        q, k, v = self.qkv(self.norm(x)).unflatten(-1, (3, HEADS, -1)).permute(2, 0, 3, 1, 4)
        attended = functional.scaled_dot_product_attention(q, k, v, is_causal=True)
        x = x + self.out(attended.transpose(1, 2).flatten(2))
        return x + self.feed_forward(x)


class Gpt(nn.Module):
    def __init__(self):
        super().__init__()
        self.words = nn.Parameter(0.02 * torch.randn(VOCABULARY, HIDDEN))
        self.positions = nn.Parameter(0.02 * torch.randn(SEQUENCE, HIDDEN))
        self.layers = nn.Sequential(*(Layer() for _ in range(LAYERS)), nn.LayerNorm(HIDDEN))

    def forward(self, tokens):
        x = self.layers(functional.embedding(tokens, self.words) + self.positions)
        return functional.linear(x, self.words)


def time_steps(steps, micro_batch, passes, bucket_bytes):
    torch.manual_seed(0)  # every rank starts from the same weights
    model = DistributedDataParallel(Gpt(), bucket_cap_mb=bucket_bytes / 2**20, init_sync=False)
    optimizer = torch.optim.Adam(model.parameters(), fused=True)
    torch.manual_seed(1 + dist.get_rank())

    def step():
        for left in reversed(range(passes)):
            text = torch.randint(VOCABULARY, (micro_batch, 1)) + torch.arange(SEQUENCE + 1)
            text %= VOCABULARY  # the model learns to count
            with model.no_sync() if left else nullcontext():
                logits = model(text[:, :-1])
                loss = functional.cross_entropy(logits.flatten(0, 1), text[:, 1:].flatten())
                (loss / passes).backward()
        optimizer.step()
        optimizer.zero_grad()
        return loss.item()

    losses = [step() for _ in range(WARM_UP_STEPS)]
    dist.barrier()
    start = time.perf_counter()
    losses += [step() for _ in range(steps)]
    dist.barrier()
    if dist.get_rank() == 0:
        print(
            f"loss {losses[0]:.2f} to {losses[-1]:.2f}, seconds {time.perf_counter() - start:.4f}"
        )


torch.set_num_threads(1)
if "RANK" in os.environ:
    dist.init_process_group("gloo")
else:
    os.environ["GLOO_SOCKET_IFNAME"] = "lo"
    dist.init_process_group("gloo", store=dist.HashStore(), rank=0, world_size=1)
for setting in sys.argv[2:]:
    time_steps(int(sys.argv[1]), *map(int, setting.split(",")))
dist.destroy_process_group()
