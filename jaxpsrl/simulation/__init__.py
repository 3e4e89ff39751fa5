"""The episode loop, and the runner that batches it."""

from jaxpsrl.simulation.simulate import simulate

__all__ = ["simulate"]
