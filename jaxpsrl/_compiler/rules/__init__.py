"""The form that each operation takes for many runs. Importing a module registers its rules."""

from jaxpsrl._compiler.rules import arithmetic, control, draws, indexing, planning, products, reductions

__all__ = ["arithmetic", "control", "draws", "indexing", "planning", "products", "reductions"]
