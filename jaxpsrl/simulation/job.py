"""An agent and a problem, traced. From here on, only what their methods compute matters, and not whose they are."""

import contextlib
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from jaxpsrl._compiler import Traced
from jaxpsrl._compiler.keys import KEY_TYPE, as_threefry
from jaxpsrl._record import STATIC, Record, by_path, with_leaves
from jaxpsrl.agents import Agent, Plan, Task, WarmStart, plan_of
from jaxpsrl.models import MDP, Setting, Sizes, Step, Trajectory
from jaxpsrl.models.lists import UnlistedMoves, are_short
from jaxpsrl.models.policies import require_policy_shape
from jaxpsrl.priors import Conjugate, Prior
from jaxpsrl.priors.base import checked_sample, is_contradicted
from jaxpsrl.priors.listed import OpenSupport

Arrays = dict[str, Array]
State = list[Array]

NEEDS_VALUES = (
    jax.errors.ConcretizationTypeError,
    jax.errors.TracerArrayConversionError,
    jax.errors.TracerIntegerConversionError,
)
_KEY = jax.ShapeDtypeStruct((), KEY_TYPE)
_WHOLE = jax.ShapeDtypeStruct((), jnp.int32)


@dataclass(frozen=True)
class Culprit:
    """The method to name in an error. It makes no difference to a program."""

    name: str = field(compare=False)


@dataclass(frozen=True, eq=False)
class Job(Record):
    """What all the runs of a simulation have in common. An agent's state is a flat list here.

    Attributes:
        agent, problem: their arrays, by path.
        key: the root of every run's randomness.
        successors: the `short_lists` of a single MDP.
        begin: `(agent, problem, episodes, successors, member, for_truth, for_agent)` to the true MDP and first state.
        decide: `(agent, state, key)` to a `Plan`. If it `replans`, `(agent, state, stage, position, key)` to an
            action.
        learn: `(agent, state, steps)` to the next state.
        contradicted: whether a state has seen what its beliefs rule out.
        kept: a state as its agent's own pytree, if that is to be kept.
        drawn: whether the true MDPs come from a conjugate prior.
        keep: what to record besides regret and reward, as `simulate` names it.
        threshold, stop: the mean regret at which a run has learned, if that is wanted, and whether it then ends.
    """

    agent: Arrays
    problem: Arrays
    episodes: Array
    key: Array
    successors: Array | None
    begin: Traced
    decide: Traced
    learn: Traced
    contradicted: Traced
    kept: Traced | None
    sizes: Sizes = field(metadata=STATIC)
    members: int = field(metadata=STATIC)
    replans: bool = field(metadata=STATIC)
    drawn: bool = field(metadata=STATIC)
    culprit: Culprit = field(metadata=STATIC)
    keep: frozenset[str] = field(default=frozenset(), metadata=STATIC)
    threshold: Array | None = None
    stop: bool = field(default=False, metadata=STATIC)

    @property
    def setting(self) -> Setting:
        """That of the true MDPs, with only the shapes of its arrays."""
        return self.begin.shapes[0].setting

    @classmethod
    def of(
        cls,
        agent: Agent,
        problem: MDP | Prior,
        episodes: int,
        key: Array,
        successors: Array | None,
        keep: frozenset[str] = frozenset(),
    ) -> Job:
        """The agent must be prepared."""
        if agent.replans and "policy" in keep:
            raise ValueError(f"{_name(agent)} replans at every step, so it has no policy to keep.")
        methods = _Methods(agent, problem)
        while True:
            try:
                traces = methods.trace(successors, "agent_state" in keep)
                break
            except UnlistedMoves:
                methods.gets_lists = False
            except NotImplementedError as error:  # as `jax.random.poisson` does for any other key
                if methods.gets_threefry or "threefry" not in str(error):
                    raise
                methods.gets_threefry = True
        return cls(
            methods.arrays[0],
            methods.arrays[1],
            jnp.int32(episodes),
            key,
            successors,
            *traces,
            sizes=problem.sizes,
            members=members(problem),
            replans=agent.replans,
            drawn=isinstance(problem, Conjugate),
            culprit=Culprit(f"{_name(agent)}.{_deciding_method(agent)}"),
            keep=keep,
        )


class _Methods:
    """An agent's and a problem's methods as functions of plain arrays, with checks of all that they return."""

    def __init__(self, agent: Agent, problem: MDP | Prior) -> None:
        self.agent, self.problem = agent, problem
        self.arrays = _arrays(agent), _arrays(problem)
        self.gets_lists, self.gets_threefry = True, False
        self.first: Any = None

    def trace(
        self, successors: Array | None, keeps_state: bool
    ) -> tuple[Traced, Traced, Traced, Traced, Traced | None]:
        agent, replans = self.arrays[0], self.agent.replans
        begin = Traced.of(self.begin, *self.arrays, _WHOLE, successors, _WHOLE, _KEY, _KEY)
        state, length = begin.shapes[1], 1 if replans else self.problem.horizon
        whole, real = (jax.ShapeDtypeStruct((length,), dtype) for dtype in (jnp.int32, jnp.float32))
        steps = Step(whole, whole, real, whole, whole) if replans else Trajectory(whole, whole, real, whole)  # type: ignore[arg-type]
        return (
            begin,
            Traced.of(self.act, agent, state, _WHOLE, _WHOLE, _KEY)
            if replans
            else Traced.of(self.plan, agent, state, _KEY),
            Traced.of(self.update, agent, state, steps),
            Traced.of(lambda state: jnp.asarray(is_contradicted(self._state(state))), state),
            Traced.of(lambda state: _as_kept(self._state(state)), state) if keeps_state else None,
        )

    def begin(
        self, agent: Arrays, arrays: Arrays, episodes: Array, successors: Array | None, member: Array, *keys: Array
    ) -> tuple[MDP, State]:
        problem = with_leaves(self.problem, arrays)
        if isinstance(problem, MDP) and problem.batch_shape:
            problem = jax.tree.map(lambda x: x[member], problem)
        with explained(self.problem, "sample"):
            truth = problem if isinstance(problem, MDP) else checked_sample(problem, self._key(keys[0]))
        with explained(self.problem, "mean"):
            task = Task.of(problem, episodes)
        if truth.successors is not None and are_short(truth.successors.shape[-1], truth.states):
            successors = truth.successors
        task = task.replace(key=self._key(keys[1]), _successors=successors if self.gets_lists else None)
        with explained(self.agent, "init"):
            state = _with_room(with_leaves(self.agent, agent).init(task), task._successors)
            self.first = jax.tree.map(lambda x: jax.ShapeDtypeStruct(jnp.shape(x), jnp.asarray(x).dtype), state)
        return truth, [_strong(x) for x in jax.tree.leaves(state)]

    def plan(self, agent: Arrays, state: State, key: Array) -> Plan:
        with explained(self.agent, method := _deciding_method(self.agent)):
            plan = plan_of(with_leaves(self.agent, agent), self._state(state), self._key(key))
        require_policy_shape(
            f"The policy from {_name(self.agent)}.{method}", jnp.shape(plan.policy), self.problem.sizes
        )
        if plan.value is not None and jnp.shape(plan.value):
            raise ValueError(f"The value from {_name(self.agent)}.{method} must be one number, not an array.")
        return Plan(jnp.asarray(plan.policy), None if plan.value is None else jnp.float32(plan.value))

    def act(self, agent: Arrays, state: State, stage: Array, position: Array, key: Array) -> Array:
        with explained(self.agent, "act"):
            action = with_leaves(self.agent, agent).act(self._state(state), stage, position, self._key(key))  # type: ignore[attr-defined]
        if jnp.shape(action):
            raise ValueError(f"{_name(self.agent)}.act must return one action, not an array.")
        return jnp.asarray(action)

    def update(self, agent: Arrays, state: State, steps: Trajectory) -> State:
        with explained(self.agent, "update"), steps.really_played():
            after = with_leaves(self.agent, agent).update(self._state(state), steps)
        _require_like(self.first, after, _name(self.agent))
        return [_strong(new, old.dtype) for new, old in zip(jax.tree.leaves(after), state, strict=True)]

    def _state(self, leaves: State) -> Any:
        return jax.tree.unflatten(jax.tree.structure(self.first), leaves)

    def _key(self, key: Array) -> Array:
        return as_threefry(key) if self.gets_threefry else key


def members(problem: MDP | Prior) -> int:
    """The MDPs in a batch, or 1 for any other problem."""
    return problem.batch_shape[0] if isinstance(problem, MDP) and problem.batch_shape else 1


def _arrays(owner: Record) -> Arrays:
    arrays = {}
    for path, leaf in by_path(owner).items():
        try:
            arrays[path] = jnp.asarray(leaf)
        except (TypeError, ValueError) as error:
            raise ValueError(
                f"{type(owner).__name__}'s {path} is a {type(leaf).__name__}, which is not an array. {_MAKE_STATIC}"
            ) from error
    return arrays


_MAKE_STATIC = 'Declare the field as static: dataclasses.field(metadata={"static": True}).'


@contextlib.contextmanager
def explained(owner: Record, method: str) -> Iterator[None]:
    """JAX's own error names neither the field nor the cure."""
    try:
        yield
    except (TypeError, IndexError, ValueError) as error:
        if not (isinstance(error, NEEDS_VALUES) or any(word in str(error) for word in ("Tracer", "Traced<", "static"))):
            raise
        numbers = [path for path, leaf in by_path(owner).items() if isinstance(leaf, int | float)]
        suspects = f" These fields are traced as arrays: {', '.join(numbers)}." if numbers else ""
        raise ValueError(
            f"{_name(owner)}.{method} uses an array where Python needs a fixed value, as for a shape, a range or an if."
            f"{suspects} Does it come from a field? {_MAKE_STATIC} Otherwise use jnp.where or jax.lax.cond."
        ) from error


def _require_like(first: Any, after: Any, name: str) -> None:
    """The loop carries one state, so its structure, shapes and types are those that `init` gave."""
    cure = "Give it its final form in init, with room for all that it will hold."
    if jax.tree.structure(after) != jax.tree.structure(first):  # type: ignore[operator]
        raise ValueError(
            f"{name}.update must return a state with the structure that init gave, {jax.tree.structure(first)!s:.200}, "
            f"not {jax.tree.structure(after)!s:.200}. {cure}"
        )
    for (path, old), new in zip(jax.tree.leaves_with_path(first), jax.tree.leaves(after), strict=True):
        shape, dtype = jnp.shape(new), jnp.asarray(new).dtype
        # With jax_enable_x64 a float may change its width, and is then converted back.
        same_kind = dtype == old.dtype or all(jnp.issubdtype(x, jnp.floating) for x in (dtype, old.dtype))
        if shape != old.shape or not same_kind:
            raise ValueError(
                f"{name}.update changed state{jax.tree_util.keystr(path)} from shape {old.shape} and type {old.dtype} "
                f"to shape {shape} and type {dtype}. {cure}"
            )


def _strong(x: Any, dtype: Any = None) -> Array:
    array = jnp.asarray(x)
    return (
        array
        if array.dtype == (dtype or array.dtype) and not getattr(array, "weak_type", False)
        else array.astype(dtype or array.dtype)
    )


def _with_room(state: Any, successors: Array | None) -> Any:
    """A large prior that did not go through `task.belief` must keep its shape in the loop too."""

    def lacks_room(part: Any) -> bool:
        return isinstance(part, OpenSupport) and not part.has_room

    return jax.tree.map(lambda x: x.with_room(successors) if lacks_room(x) else x, state, is_leaf=lacks_room)


def _as_kept(state: Any) -> Any:
    """Each part that has the method `as_kept` takes the form that suits a result."""

    def convert(part: Any) -> Any:
        return part.as_kept() if hasattr(part, "as_kept") else part

    return jax.tree.map(convert, state, is_leaf=lambda part: hasattr(part, "as_kept"))


def _playing(owner: Any) -> Any:
    return _playing(owner.agent) if isinstance(owner, WarmStart) else owner


def _name(owner: Record) -> str:
    return type(_playing(owner)).__name__


def _deciding_method(agent: Agent) -> str:
    return "act" if agent.replans else "plan" if type(_playing(agent)).policy is Agent.policy else "policy"
