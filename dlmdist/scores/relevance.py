"""How much each column should count in a distance: neighbourhood component analysis with one weight a column."""

import numpy as np

from dlmdist.scores.compiled import kernel

_BATCH, _DECAY = 16, 0.003


@kernel
def column_weights(
    values: np.ndarray,
    categorical: np.ndarray,
    labels: np.ndarray,
    row_weights: np.ndarray,
    neighbours: int,
    steps: int,
) -> np.ndarray:
    """Return weights of the squared differences that make a row's near neighbours share its class.

    `values` is columns by rows, in standard units. The neighbours are the first rows. Each step is one of Adam's, on
    the logarithms of the weights; a small decay shrinks the columns that do not help.
    """
    width, rows = values.shape
    weights = np.full(width, np.float32(min(2.0, 16.0 / width)), np.float32)
    gaps, nearness = np.empty((width, neighbours), np.float32), np.empty(neighbours, np.float32)
    slope, momentum, energy = np.empty(width), np.zeros(width), np.zeros(width)
    for step in range(steps):
        slope[:] = 0.0
        for visit in range(step * _BATCH, (step + 1) * _BATCH):
            row = rows - 1 - visit % rows
            nearness[:] = 0
            for j in range(width):
                own, line, gap, weight, is_category = values[j, row], values[j], gaps[j], weights[j], categorical[j]
                for n in range(neighbours):
                    difference = abs(line[n] - own)
                    square = np.float32(difference > 0) if is_category else min(difference * difference, np.float32(16))
                    gap[n] = square if difference == difference else np.float32((own == own) | (line[n] == line[n]))
                    nearness[n] += weight * gap[n]
            if row < neighbours:
                nearness[row] = np.inf
            nearest, total, friendly = np.float32(np.inf), 0.0, 0.0
            for n in range(neighbours):
                nearest = min(nearest, nearness[n])
            for n in range(neighbours):
                nearness[n] = np.exp(max(nearest - nearness[n], np.float32(-30)))
                total += nearness[n]
                friendly += nearness[n] * (labels[n] == labels[row])
            share = friendly / total
            pull = row_weights[row] / (total * (share + 0.2))
            for n in range(neighbours):
                nearness[n] *= pull * (share - (labels[n] == labels[row]))
            for j in range(width):
                gap, first, second = gaps[j], np.float32(0), np.float32(0)
                for n in range(0, neighbours - 1, 2):
                    first += nearness[n] * gap[n]
                    second += nearness[n + 1] * gap[n + 1]
                slope[j] += first + second
        for j in range(width):
            gain = weights[j] * (slope[j] / _BATCH - _DECAY)
            momentum[j] += 0.2 * (gain - momentum[j])
            energy[j] += (gain * gain - energy[j]) / min(step + 1, 30)
            weights[j] *= np.exp(0.3 * (1 - step / steps) * momentum[j] / np.sqrt(energy[j] + 1e-12))
    return weights
