"""A language model's MLP, cut across processes: torchrun --nproc-per-node 2 examples/tensor_parallel.py

Each process holds a slice of the hidden features: those rows of the gate and of up, and those columns of down.
It needs no other process until the end, where one all_reduce adds the slices' results.
With a GPU for each process it uses NCCL. Otherwise it uses gloo, and CPU tensors.
"""

import argparse
import os

import torch
import torch.distributed as dist
from torch import Tensor
from torch.nn.functional import silu

import tilec.nn

TOKENS, FEATURES, HIDDEN = 16, 128, 256


class ParallelMLP(torch.nn.Module):
    """Takes the whole matrices, and keeps this process's slices."""

    def __init__(self, gate: Tensor, up: Tensor, down: Tensor) -> None:
        super().__init__()
        rank, processes = dist.get_rank(), dist.get_world_size()
        gate, up = (matrix.tensor_split(processes, dim=0)[rank] for matrix in (gate, up))
        self.gate_up = linear(torch.cat([gate, up]))
        self.down = linear(down.tensor_split(processes, dim=1)[rank])

    def forward(self, x: Tensor) -> Tensor:
        gate, up = self.gate_up(x).chunk(2, dim=-1)
        y: Tensor = self.down(silu(gate) * up)
        dist.all_reduce(y)  # It follows the launches on the current stream, so the host need not wait.
        return y


def linear(weight: Tensor) -> torch.nn.Module:
    layer = tilec.nn.Linear(weight.shape[1], weight.shape[0], bias=False, dtype=weight.dtype)
    layer.load_state_dict({"weight": weight})
    return layer


@torch.no_grad()
def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--init-method", default="env://", help="where the processes meet, such as file:///tmp/store"
    )
    init_method = parser.parse_args().init_method
    rank, processes = int(os.environ["RANK"]), int(os.environ["WORLD_SIZE"])
    device = torch.device("cpu")
    if torch.cuda.device_count() >= int(os.environ["LOCAL_WORLD_SIZE"]):
        device = torch.device("cuda", int(os.environ["LOCAL_RANK"]))
        torch.cuda.set_device(device)
    dist.init_process_group(
        "nccl" if device.type == "cuda" else "gloo", init_method, rank=rank, world_size=processes
    )

    torch.manual_seed(0)  # Every process makes the same weights, as if from one checkpoint.
    shapes = (TOKENS, FEATURES), (HIDDEN, FEATURES), (HIDDEN, FEATURES), (FEATURES, HIDDEN)
    x, gate, up, down = (torch.randn(shape).bfloat16() for shape in shapes)
    mlp = ParallelMLP(gate, up, down).to(device)
    y = mlp(x.to(device)).cpu()

    whole = (silu(x.float() @ gate.float().T) * (x.float() @ up.float().T)) @ down.float().T
    held, error = sum(p.numel() for p in mlp.parameters()), (y - whole).norm() / whole.norm()
    print(f"process {rank} holds {held} weights, and differs from the whole MLP in f32 by {error:.4f}")
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
