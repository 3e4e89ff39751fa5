"""What a posterior says about the values of policies."""

import functools
import math
from collections.abc import Hashable, Mapping
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import xarray as xr
from jax import Array

from jaxpsrl import _checks
from jaxpsrl._compiler import Program, Traced, for_each_run, widened, widths
from jaxpsrl._compiler.keys import KEY_TYPE, as_threefry, run_key, seed_key
from jaxpsrl._record import Record
from jaxpsrl.models import MDP, Described
from jaxpsrl.models.named_policies import is_action
from jaxpsrl.models.policies import checked_policy
from jaxpsrl.planning.induction import Solution, value_of
from jaxpsrl.planning.models import FINE_BLOCK
from jaxpsrl.priors.base import RULED_OUT, Prior, checked_mean, checked_sample
from jaxpsrl.simulation import runner
from jaxpsrl.simulation.results import attributes
from jaxpsrl.simulation.world import World

DRAW_KEY = 0x64726177  # sets these draws apart from the true MDPs of a simulation with the same seed


def posterior_values(
    posterior: Prior, policies: Any, draws: int = 4096, seed: int = 0, progress: bool | None = None
) -> xr.Dataset:
    """The exact value and regret of each policy in each of so many MDPs drawn from a posterior, on all cores.

    Args:
        policies: a dict of policies by name, each in any form that `evaluate` takes. A single one is called "policy".
        seed: draw i depends on (seed, i) alone, and is the same MDP for every policy.
        progress: whether to show a bar. By default, on a terminal or in a notebook after two seconds.

    Returns:
        `value`, and `regret` against the drawn MDP's own optimum, with the dimensions (policy, draw).

    Example:
        drawn = jp.posterior_values(prior.update(log), {"old": old, "new": new})
        jp.credible_interval(drawn.value.sel(policy="new") - drawn.value.sel(policy="old"))
    """
    if not isinstance(posterior, Prior):
        raise TypeError(f"posterior must be a prior or its update, not {posterior!r:.60}. For one MDP, use evaluate.")
    draws, seed = _checks.integer("draws", draws), _checks.integer("seed", seed, 0, 2**64 - 1)
    # A user's prior may leave its names and allowed actions to its MDPs.
    model = checked_mean(posterior) if posterior.setting is Described.setting else posterior
    checked = _checked_policies(policies, model)
    sample = _traced_sample(posterior, model)
    if posterior.contradicted():
        raise ValueError(RULED_OUT)

    # Policies of one shape share their code, however many there are.
    groups: dict[tuple[int, ...], list[int]] = {}
    for number, policy in enumerate(arrays := list(checked.values())):
        groups.setdefault(policy.shape, []).append(number)
    stacks = [np.stack([arrays[number] for number in group]) for group in groups.values()]
    rows = np.concatenate(list(groups.values()))

    width = _width(sample.shapes, len(checked), draws)
    key = seed_key(seed)
    table = np.empty((2, len(checked), draws))
    placed = functools.cache(lambda device: jax.device_put((sample, stacks, key), device))

    def work(span: range, device: Any, tick: runner.Tick) -> None:
        numbers = np.arange(span.start, span.start + width, dtype=np.uint32)
        table[:, rows, span.start : span.stop] = np.asarray(_evaluate(*placed(device), numbers))[..., : len(span)]
        tick(len(span))

    with runner.progress_bar(draws, progress) as bar:
        bar.unit = " draws"
        runner.run_all((functools.partial(work, span) for span in runner.spans(draws, width)), bar)
    coordinates = {"policy": pd.Index(list(checked), tupleize_cols=False), "draw": np.arange(draws)}
    variables = {"value": (tuple(coordinates), table[0]), "regret": (tuple(coordinates), table[1])}
    return xr.Dataset(variables, coordinates, attributes(seed, threshold=None, stop=False))


def _checked_policies(policies: Any, model: Described) -> dict[Hashable, Array]:
    if isinstance(policies, Mapping) and not policies:
        raise ValueError('policies is empty. Give a dict such as {"old": old, "new": new}.')
    if isinstance(policies, Mapping) and any(isinstance(entry, Solution) for entry in policies.values()):
        raise TypeError("policies holds a Solution. Give its .policy.")
    if not isinstance(policies, Mapping) or all(is_action(entry, model) for entry in policies.values()):
        return {"policy": checked_policy("policy", policies, model)}
    return {name: checked_policy(f"The policy {name!r}", policy, model) for name, policy in policies.items()}


def _traced_sample(posterior: Prior, model: Described) -> Traced:
    """From a key to an MDP. It is traced at each call, so that a change in a user's code is noticed."""

    def sample(key: Array) -> MDP:
        return Record.replace(checked_sample(posterior, key), setting=model.setting)

    key = jax.ShapeDtypeStruct((), KEY_TYPE)
    try:
        return Traced.of(sample, key)
    except NotImplementedError:  # `jax.random.poisson` takes no other key
        return Traced.of(lambda key: sample(as_threefry(key)), key)


def _width(mdp: MDP, policies: int, draws: int) -> int:
    """Draws in a chunk. XLA may round differently at another width, so their number has no say in it."""
    table, least = jax.tree.leaves(mdp.table)[0], widths.Load.least(mdp.sizes)
    load = least._replace(row=table.shape[-1], largest=max(least.largest, math.prod(table.shape)))
    width = widths.chunk_width(load, runs=2**31)
    needed = widths.working_bytes(load, width) * runner.worker_count() + 16 * policies * draws
    _checks.fits_in_memory(f"Drawing {draws:,} MDPs with {mdp.sizes}", needed, "Use fewer draws or a smaller model.")
    return width


@Program
def _evaluate(sample: Traced, stacks: list[Array], key: Array, numbers: Array) -> Array:
    """Values and regrets, (2, policies, draws)."""

    def one_draw(number: Array) -> Array:
        mdp = sample(jax.random.fold_in(run_key(key, number), DRAW_KEY))
        world = World.of(mdp, block=FINE_BLOCK)  # unlike `solve`, it reuses no backup

        def score(policy: Array) -> Array:
            return jnp.stack([value_of(mdp, policy), world.regret(policy)])

        return jnp.concatenate([jax.lax.map(score, stack) for stack in stacks]).T

    return widened(for_each_run(one_draw, numbers), len(numbers))
