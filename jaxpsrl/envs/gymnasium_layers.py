"""Finding the table among an environment's wrappers, and whether the environment really plays by it.

No amount of play shows that a wrapper changes nothing, since it may do so rarely or late. So one that has no table
passes only if it is known, or if its source plainly hands every step on untouched.
"""

import ast
import collections
import copy
import inspect
import math
import numbers
import textwrap
from collections.abc import Iterable
from typing import Any

import numpy as np

PACKAGES = ("gymnasium.", "gym.")
STANDARD_TABLES = tuple(f"{package}envs.toy_text." for package in PACKAGES)
HARMLESS = (
    *("Env", "Wrapper", "PassiveEnvChecker", "OrderEnforcing", "TimeLimit", "Autoreset"),
    *("RecordEpisodeStatistics", "RecordVideo", "RenderCollection", "HumanRendering"),
)
STARTS = ("initial_state_distrib", "isd")
INSIDES = ("env", "unwrapped", "s", "P", *STARTS)
TRIAL_STEPS = 2000


def table_owner(env: Any) -> Any:
    """The outermost layer that has a table."""
    remedy = "Give a wrapper a table P of its own, or import types.SimpleNamespace(P=table) with initial=."
    if (owner := _outermost_with(env, ["P"], "step", remedy)) is None:
        raise ValueError(f"{type(_layers(env)[-1]).__name__} has no table of transitions, P, to import.")
    if getattr(_layers(env)[-1], "fickle_passenger", False):
        raise ValueError("Taxi's fickle_passenger acts outside its table P, so it cannot be imported.")
    return owner


def start(env: Any) -> Any:
    """The outermost distribution of the first state."""
    remedy = "Give the first state, or a distribution over states, as initial=."
    if (owner := _outermost_with(env, STARTS, "reset", remedy)) is None:
        raise ValueError(f"The environment has neither {' nor '.join(STARTS)}. {remedy}")
    return next(getattr(owner, name) for name in STARTS if _has(owner, name))


def require_plays_table(owner: Any, outcomes: Iterable[Any]) -> None:
    """Play a copy at random, unless its `step` is that of a standard table, and refuse a step that P rules out."""
    if all(kind.__module__.startswith(STANDARD_TABLES) for kind in _definers(owner, "step")):
        return
    listed: dict[int, dict[int, list[Any]]] = collections.defaultdict(dict)
    for outcome in outcomes:
        listed[outcome.state].setdefault(outcome.action, []).append(outcome)
    env, state, rng = copy.deepcopy(owner), None, np.random.default_rng(0)
    seed = {"seed": 0} if "seed" in inspect.signature(env.reset).parameters else {}
    for _ in range(TRIAL_STEPS):
        if state is None:
            state, seed = env.reset(**seed), {}
            state = state[0] if isinstance(state, tuple) else state  # Gym gave no info beside it
        offered = listed[int(state)] if isinstance(state, numbers.Integral | float) else {}
        action = int(rng.choice(list(offered) or [0]))
        after, reward, terminated, *truncated, _ = env.step(action)
        if not any(_is_outcome(x, after, reward, terminated) for x in offered.get(action, [])):
            raise ValueError(
                f"{type(owner).__name__}.step departs from its table: in state {state}, action {action} gave "
                f"{(after, reward, terminated)}, which P does not list. To import the table as it stands, pass "
                "types.SimpleNamespace(P=table) with initial=."
            )
        state = None if terminated or any(truncated) else after


def _is_outcome(outcome: Any, state: Any, reward: float, terminated: bool) -> bool:
    arrives = terminated or np.array_equal(outcome.next_state, state)
    return arrives and outcome.terminated == terminated and math.isclose(outcome.reward, reward, rel_tol=1e-6)


def _outermost_with(env: Any, names: Iterable[str], method: str, remedy: str) -> Any:
    """The first layer with one of these attributes, if nothing on the way there changes what `method` gives."""
    layers = _layers(env)
    owner = next((layer for layer in layers if any(_has(layer, name) for name in names)), None)
    for layer in layers if owner is not None else ():
        overrides = _definers(layer, method)
        if layer is owner:
            # A wrapper's table describes the wrapper. An environment's describes the class that first played it.
            overrides = overrides[:-1] if layer is layers[-1] else []
        if not all(_hands_on(vars(kind)[method], method) for kind in overrides):
            raise ValueError(
                f"{type(layer).__name__} has a {method} of its own, so its states, actions or rewards may not be "
                f"those of the table beneath it. {remedy}"
            )
        if layer is owner:
            break
    return owner


def _layers(env: Any) -> list[Any]:
    """From the outermost wrapper to the environment."""
    return [env, *_layers(env.env)] if _has(env, "env") else [env]


def _has(layer: Any, name: str) -> bool:
    """Whether the attribute is its own. Gym's wrappers answer for those of the layers inside."""
    return inspect.getattr_static(layer, name, None) is not None


def _definers(layer: Any, method: str) -> list[type]:
    """The classes that define the method, the latest first, less those that are known to change nothing."""
    kinds = [kind for kind in type(layer).__mro__ if method in vars(kind)]
    return [kind for kind in kinds if not (kind.__module__.startswith(PACKAGES) and kind.__name__ in HARMLESS)]


def _hands_on(function: Any, method: str) -> bool:
    """Whether it calls the method beneath it once, with its own arguments, and returns that, but for the info."""
    try:
        definition = ast.parse(textwrap.dedent(inspect.getsource(function))).body[0]
    except OSError, TypeError, SyntaxError:  # typed at a prompt, or compiled
        return False
    if not isinstance(definition, ast.FunctionDef) or definition.decorator_list:
        return False
    nodes = list(ast.walk(definition))
    beneath = f"self.env.{method}", f"super().{method}"
    calls = [x for x in nodes if isinstance(x, ast.Call) and ast.unparse(x.func) in beneath]
    returns = [x.value for x in nodes if isinstance(x, ast.Return)]
    statements = [x for x in definition.body if isinstance(x, ast.Assign | ast.Return) and x.value in calls]
    if len(calls) != 1 or len(returns) != 1 or not statements or _reaches_inside(nodes, calls[0]):
        return False

    assigned = collections.Counter(x.id for x in nodes if isinstance(x, ast.Name) and isinstance(x.ctx, ast.Store))
    parameters = {x.arg for x in nodes if isinstance(x, ast.arg)} - set(assigned)
    arguments = [*calls[0].args, *(keyword.value for keyword in calls[0].keywords)]
    if any(ast.unparse(x).lstrip("*") not in parameters for x in arguments):
        return False
    if isinstance(statements[0], ast.Return):
        return True
    got, given = _without_info(statements[0].targets[0]), _without_info(returns[0])
    return got == given and all(assigned[name] == 1 for name in got)


def _reaches_inside(nodes: list[ast.AST], call: ast.Call) -> bool:
    """Whether it names the environment's state but for this call, or runs another method of its own, which might."""
    allowed = set(ast.walk(call.func))
    names_state = any(isinstance(x, ast.Attribute) and x.attr in INSIDES and x not in allowed for x in nodes)
    callees = (x.func for x in nodes if isinstance(x, ast.Call) and x is not call)
    return names_state or any(isinstance(x, ast.Attribute) and ast.unparse(x.value) == "self" for x in callees)


def _without_info(result: ast.expr | None) -> list[str]:
    parts = result.elts[:-1] if isinstance(result, ast.Tuple) else [result]
    return [ast.unparse(part) for part in parts if part]
