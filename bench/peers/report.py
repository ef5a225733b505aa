"""Results as JSON lines, and as a table."""

import json
import sys
from typing import Any

Record = dict[str, Any]


def emit(record: Record) -> Record:
    print(json.dumps(record), flush=True)
    return record


def print_table(records: list[Record]) -> None:
    """Prints every peer to stderr, and stars the fastest of its kind."""
    row = "{:23} {:24} {:6} {:>9} {:>7} {:>5} {:>9} {:>8}".format
    lines = [row("case", "peer", "kind", "us", "TFLOP/s", "GB/s", "sustained", "error")]
    for r in records:
        values = [r.get(key, "") for key in ("kind", "us", "tflops", "gbps", "sustained_us", "error")]
        lines.append(row(r["id"], r["peer"] + " *" * ("best" in r), *values) + r.get("failure", ""))
    print("\n".join(lines), file=sys.stderr)
