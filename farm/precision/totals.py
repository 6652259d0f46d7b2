"""MARE, MERE and RMSE, summed block by block."""

import math
from dataclasses import dataclass

import numpy as np


@dataclass
class Totals:
    largest: float = 0.0
    """The largest relative error."""
    relative: float = 0.0
    root_of_squares: float = 0.0
    """The root of the sum of the squared absolute errors."""

    def add(self, error: np.ndarray, expected: np.ndarray) -> None:
        if error.size:
            wide = error.astype(np.float64)
            relative = relative_error(wide, expected)
            self.largest = max(self.largest, float(relative.max()))
            self.relative += float(relative.sum())
            self.root_of_squares = math.hypot(self.root_of_squares, np.linalg.norm(wide))

    def over(self, theirs: "Totals", floor: float, count: int) -> dict[str, float]:
        """Returns each measure as a multiple of theirs, which counts as at least `floor`."""
        count = max(count, 1)
        measures = {
            "MARE": (self.largest, theirs.largest),
            "MERE": (self.relative / count, theirs.relative / count),
            "RMSE": (self.root_of_squares / count**0.5, theirs.root_of_squares / count**0.5),
        }
        return {f"{name} ratio": a / max(b, floor) for name, (a, b) in measures.items()}


def relative_error(error: np.ndarray, expected: np.ndarray) -> np.ndarray:
    relative: np.ndarray = error / (np.abs(expected) + 1e-7)
    return relative
