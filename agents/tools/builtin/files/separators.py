"""Detect the separator of CSV text, for the tools that read it and those that write it."""

import csv
import io
from collections import Counter
from contextlib import suppress
from itertools import islice

_SAMPLE_ROWS = 100


def find_separator(text: str) -> str:
    """Choose the separator that cuts the most rows into the same number of cells."""

    def fit(separator: str) -> tuple[float, int]:
        widths: Counter[int] = Counter()
        sample = io.StringIO(text[:200_000], newline="")
        with suppress(csv.Error):
            rows = csv.reader(sample, delimiter=separator, skipinitialspace=True)
            widths.update(len(row) for row in islice(rows, _SAMPLE_ROWS) if "".join(row).strip())
        share, width = max(((n / widths.total(), w) for w, n in widths.items()), default=(0, 0))
        return (share, width) if width > 1 else (0, separator == ",")

    return max("\t;,|", key=fit)
