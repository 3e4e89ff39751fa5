"""Backward induction: one backup, and what is built on it."""

from jaxpsrl.planning.induction import Solution, evaluate, solve

__all__ = ["Solution", "evaluate", "solve"]
