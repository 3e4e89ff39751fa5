"""A belief that takes its sizes from the task that it meets."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NoReturn

from jax import Array

from jaxpsrl._record import STATIC
from jaxpsrl.priors.base import Prior


@dataclass(frozen=True, eq=False)
class Unsized(Prior):
    """`family(like=task, **hyperparameters, **fixed)`, once there is a task. What is `fixed` shapes the program."""

    family: Callable[..., Prior]
    hyperparameters: dict[str, Array]
    fixed: tuple[tuple[str, Any], ...] = field(metadata=STATIC)

    @property
    def bernoulli(self) -> bool:
        return "alpha" in self.hyperparameters

    def sized(self, like: Any) -> Prior:
        return self.family(like=like, **self.hyperparameters, **dict(self.fixed))

    def _refuse(self, *_: Any) -> NoReturn:
        missing = [name for name in ("states", "actions", "horizon") if name not in dict(self.fixed)]
        raise ValueError(
            f"This prior has no {' or '.join(missing)}, so it can only be an agent's belief, which takes its sizes "
            "from the problem. For anything else, give it states, actions and horizon, or like=mdp."
        )

    update = sample = mean = log_density = _refuse  # type: ignore[assignment]
    sizes = property(_refuse)
