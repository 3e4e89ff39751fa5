"""Pooling the members of a batch of MDPs."""

from collections.abc import Collection

import xarray as xr

HAS_MDP = "has_mdp"
"""The coordinate that is False where a sweep has padded a problem to the size of its largest batch."""


def pooled(values: xr.DataArray, unless: Collection[str] = ()) -> xr.DataArray:
    """Each run's mean over the dimension `mdp`, if there is one. It is NaN if the run is missing on any member.

    Run i has the same random numbers on every member, so only these means are independent, and not their terms.

    Args:
        unless: the dimensions that the caller needs. If `mdp` is one, nothing is pooled.
    """
    if "mdp" not in getattr(values, "dims", ()) or "mdp" in unless:
        return values
    if HAS_MDP not in values.coords:
        return values.mean("mdp", skipna=False)
    real = values[HAS_MDP]
    return (values.where(real, 0).sum("mdp", skipna=False) / real.sum("mdp")).rename(values.name)


def unpadded(result: xr.Dataset) -> xr.Dataset:
    """One problem's result, with only the members that it has."""
    is_padded = "mdp" in result.dims and HAS_MDP in result.coords
    return result.isel(mdp=result[HAS_MDP].values) if is_padded else result
