"""Times cuDNN, PyTorch and Triton on the cases of ops.csv. bench/README.md defines them."""

import argparse
import csv
import sys
from fnmatch import fnmatch
from pathlib import Path

from ..peers.__main__ import NEEDS, what_is_missing
from ..peers.report import print_table


def run(rows: list[dict[str, str]], jobs: int) -> int:
    # Imported here, so that --help and --list need neither PyTorch nor Triton.
    from .catalogue import parse_case
    from .measure import run_suite

    records = run_suite([parse_case(row) for row in rows], jobs)
    print_table(records)
    return int(any("failure" in r for r in records))


def main() -> int:
    parser = argparse.ArgumentParser(prog="python3 -m bench.operators", description=__doc__)
    parser.add_argument("patterns", nargs="*", default=["*"], help="globs over case ids and ops")
    parser.add_argument("--cases", type=Path, default=Path(__file__).parent.with_name("ops.csv"))
    parser.add_argument("--list", action="store_true", help="print the selected cases and exit")
    parser.add_argument("--jobs", type=int, default=14, help="processes that compile at once")
    flags = parser.parse_args()

    rows = list(csv.DictReader(flags.cases.read_text().splitlines()))
    rows = [r for r in rows if any(fnmatch(r[s], p) for s in ("id", "op") for p in flags.patterns)]
    if not rows:
        parser.error("no case matches")
    if flags.list:
        print("\n".join("{id:20} {op:19} {sizes}".format(**row) for row in rows))
        return 0
    if missing := what_is_missing():
        parser.exit(2, f"The peers cannot run: {missing}.\nThey need {NEEDS}.\n")
    return run(rows, flags.jobs)


if __name__ == "__main__":
    sys.exit(main())
