"""Times cuBLAS, PyTorch and Triton on a suite of cases. bench/README.md defines the method."""

import argparse
import csv
import sys
from fnmatch import fnmatch
from importlib.util import find_spec
from pathlib import Path

from .case import Case
from .report import emit, print_table

NEEDS = "an NVIDIA Hopper GPU, PyTorch 2.11 built for CUDA 13, and Triton 3.6"


def what_is_missing() -> str | None:
    if absent := [name for name in ("torch", "triton") if find_spec(name) is None]:
        return f"{sys.executable} has no {' and no '.join(absent)}"
    import torch

    if torch.version.cuda is None:
        return f"PyTorch {torch.__version__} is built without CUDA"
    if not torch.cuda.is_available():
        return "PyTorch finds no GPU"
    return None


def run(cases: list[Case], quick: bool, sustained: bool, overheads: bool) -> int:
    # Imported here, so that --help and --list need neither PyTorch nor Triton.
    import torch
    import triton

    from .measure import run_case
    from .overheads import triton_overheads
    from .problem import DEVICE

    torch.set_float32_matmul_precision("highest")  # no TF32
    torch.cuda.set_stream(torch.cuda.Stream())  # the default stream cannot be captured
    triton.set_allocator(lambda size, *_: torch.empty(size, dtype=torch.int8, device=DEVICE))
    versions = {"torch": torch.__version__, "triton": triton.__version__, "cuda": torch.version.cuda}
    emit({"id": "environment", "device": torch.cuda.get_device_name(), **versions})
    if overheads:
        emit(triton_overheads())
    records = [emit(record) for case in cases for record in run_case(case, quick, sustained)]
    print_table(records)
    return int(any("failure" in r for r in records))


def main() -> int:
    parser = argparse.ArgumentParser(prog="python3 -m bench.peers", description=__doc__)
    parser.add_argument("patterns", nargs="*", default=["*"], help="globs over case ids and ops")
    parser.add_argument("--cases", type=Path, default=Path(__file__).parent.with_name("cases.csv"))
    parser.add_argument("--list", action="store_true", help="print the selected cases and exit")
    parser.add_argument("--no-overheads", action="store_true", help="skip compile and launch costs")
    parser.add_argument("--quick", action="store_true", help="NVIDIA's libraries, bursts only")
    parser.add_argument("--no-sustained", action="store_true", help="all peers, bursts only")
    flags = parser.parse_args()

    cases = [Case(**row) for row in csv.DictReader(flags.cases.read_text().splitlines())]
    cases = [c for c in cases if any(fnmatch(s, p) for s in (c.id, c.op) for p in flags.patterns)]
    if not cases:
        parser.error("no case matches")
    if flags.list:
        print("\n".join(f"{c.id:23} {c.op:12} {c.shape}" for c in cases))
        return 0
    if missing := what_is_missing():
        parser.exit(2, f"The peers cannot run: {missing}.\nThey need {NEEDS}.\n")
    sustained, overheads = (not (no or flags.quick) for no in (flags.no_sustained, flags.no_overheads))
    return run(cases, flags.quick, sustained, overheads)


if __name__ == "__main__":
    sys.exit(main())
