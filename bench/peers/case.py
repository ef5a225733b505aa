"""A row of a suite."""

import re
import sys
from dataclasses import dataclass


@dataclass(frozen=True)
class Case:
    """One row of cases.csv."""

    id: str
    op: str
    a: str
    b: str
    out: str
    layout: str
    groups: str
    shape: str

    def dims(self, group: int = 0) -> list[int]:
        """Evaluates each extent, written `base`, `base+STEPi` or `base+STEPi%MOD`."""
        terms = re.findall(r"(\d+)(?:\+(\d+)i(?:%(\d+))?)?", self.shape)
        return [int(b) + int(s or 0) * group % int(m or sys.maxsize) for b, s, m in terms]
