"""Taking a result apart into its cases: one for each row of a table or curve of a plot."""

import itertools
from collections.abc import Collection, Iterator
from typing import Any

import xarray as xr

from jaxpsrl.analysis.batches import HAS_MDP


def cases[Data: (xr.Dataset, xr.DataArray)](
    data: Data, within: Collection[str] = ("run", "episode")
) -> Iterator[tuple[dict[str, Any], Data]]:
    """The labels and data at each index of the other dimensions.

    The members of a sweep's grids go by their labels. So an agent that is repeated along another's parameter comes
    once, and a gap not at all. Nor does a member that a problem lacks.
    """
    outer = [str(dim) for dim in (data["regret"] if isinstance(data, xr.Dataset) else data).dims if dim not in within]
    grids = {kind: data[name] for kind in ("agent", "problem") if (name := f"{kind}_label") in data.coords}
    seen = set()
    for index in itertools.product(*(range(data.sizes[dim]) for dim in outer)):
        part = data.isel(dict(zip(outer, index, strict=True)))
        labels = {dim: part[dim].item() if dim in part.coords else i for dim, i in zip(outer, index, strict=True)}
        for kind, grid in grids.items():
            if grid.dims and set(grid.dims) <= set(outer):
                labels = {dim: x for dim, x in labels.items() if dim == kind or dim not in grid.dims}
                labels[kind] = part[f"{kind}_label"].item()
        is_gap = any((part[f"{kind}_label"] == "").all() for kind in grids)
        is_gap |= HAS_MDP in part.coords and not part[HAS_MDP].values.any()
        if not is_gap and (key := tuple(labels.items())) not in seen:
            seen.add(key)
            yield labels, part


def names(labels: list[dict[str, Any]]) -> list[str]:
    """For a legend: what tells each case from the others, or else the first of its labels."""
    dims = list(labels[0]) if labels else []
    dims = [dim for dim in dims if len({case[dim] for case in labels}) > 1] or dims[:1]
    return [
        ", ".join(str(case[dim]) if dim in ("agent", "problem") else f"{dim}={case[dim]}" for dim in dims)
        for case in labels
    ]
