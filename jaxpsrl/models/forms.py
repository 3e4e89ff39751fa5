"""Models with rows of uneven length: SciPy's sparse matrices, and nested lists."""

import math
from typing import Any

import numpy as np
import scipy

from jaxpsrl import _checks

BYTES_PER_MOVE = 48  # while a model is checked and converted


def is_sparse(value: Any) -> bool:
    """Whether it is one of SciPy's matrices or a list of them. Asking SciPy would mean importing it."""
    is_list = isinstance(value, list | tuple) or (isinstance(value, np.ndarray) and value.dtype == object)
    return any(hasattr(x, "tocsr") for x in (value if is_list else [value]))


def by_pair(name: str, matrices: Any) -> Any:
    """One CSR matrix with a row for each state and action, from one such matrix, or a list of (S, S') by action."""
    if hasattr(matrices, "tocsr"):
        shape = matrices.shape
        if not 2 <= len(shape) <= 3 or not shape[-1] or math.prod(shape[:-1]) % shape[-1] or 0 in shape:
            raise ValueError(f"{name} has shape {shape}, but one sparse matrix must be laid out (S * A, S').")
        if len(shape) == 3 and shape[0] != shape[2]:
            raise ValueError(f"{name} has shape {shape}, but a sparse array must be laid out (S, A, S').")
        return scipy.sparse.csr_array(matrices.reshape(-1, shape[-1]))
    matrices = [scipy.sparse.csr_array(matrix) for matrix in matrices]
    states = matrices[0].shape[0]
    for action, matrix in enumerate(matrices):
        if matrix.shape != (states, states):
            raise ValueError(f"{name} of action {action} has shape {matrix.shape}, but must be {(states, states)}.")
    order = np.arange(len(matrices) * states).reshape(-1, states).T.ravel()
    return scipy.sparse.vstack(matrices, "csr")[order]


def padded(lengths: np.ndarray, *columns: np.ndarray) -> list[np.ndarray]:
    """Arrays (rows, K) filled up with 0, from flat ones that hold rows of these lengths one after another."""
    width = max(1, int(lengths.max()))
    what = f"A model of {len(lengths):,} pairs, the widest of which has {width:,} successors,"
    remedy = (
        "Every pair gets room for as many as the widest. Spread a wide move over several steps, or use fewer states."
    )
    _checks.fits_in_memory(what, BYTES_PER_MOVE * len(lengths) * width, remedy)
    filled = np.arange(width) < lengths[:, None]
    tables = [np.zeros(filled.shape, column.dtype) for column in columns]
    for table, column in zip(tables, columns, strict=True):
        table[filled] = column
    return tables


def lists_of(matrix: Any) -> tuple[np.ndarray, np.ndarray]:
    """The successors and probabilities (S, A, K) of a matrix from `by_pair`."""
    states = matrix.shape[1]
    successors, probabilities = padded(np.diff(matrix.indptr), matrix.indices, matrix.data)
    return successors.reshape(states, -1, successors.shape[1]), probabilities.reshape(states, -1, successors.shape[1])


def listed_rewards(rewards: Any, successors: np.ndarray) -> Any:
    """Rewards that are given for every next state, densely or not, for the listed ones only. Others pass."""
    states, actions, columns = successors.shape
    if is_sparse(rewards):
        if getattr(rewards, "shape", None) == (states, actions):
            return rewards.toarray()
        matrix = by_pair("rewards", rewards)
        if matrix.shape != (states * actions, states):
            raise ValueError(f"rewards must be laid out as transitions are: {actions} matrices {(states, states)}.")
        return matrix[np.arange(states * actions).repeat(columns), successors.ravel()].reshape(1, *successors.shape)
    shape = np.shape(rewards)
    if shape[-3:] == (states, actions, states):
        return np.take_along_axis(rewards.reshape(-1, *shape[-3:]), successors[None], -1)
    return rewards


def evened(transitions: Any, rewards: Any) -> tuple[Any, Any]:
    """If some states list fewer actions than others, in both alike: with those actions there, and forbidden."""
    if not all(
        isinstance(x, list | tuple) and all(hasattr(row, "__len__") for row in x) for x in (transitions, rewards)
    ):
        return transitions, rewards
    counts = list(map(len, transitions))
    if len(set(counts)) < 2 or len(rewards) != len(counts):
        return transitions, rewards
    for state, (count, paid) in enumerate(zip(counts, rewards, strict=True)):
        if len(paid) != count:
            raise ValueError(f"State {state} has {count} actions in transitions, but {len(paid)} in rewards.")

    def filled(rows: Any, value: float) -> list[Any]:
        blank = np.full(np.shape(max(rows, key=len)[0]), value)
        return [[*row, *[blank] * (max(counts) - len(row))] for row in rows]

    return filled(transitions, 0), filled(rewards, -np.inf)
