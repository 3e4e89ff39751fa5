"""Fit the sampler's polynomials and rewrite jaxpsrl/random/_coefficients.py.

    python tools/fit_sampler.py

All are weighted minimax fits, solved as linear programs. The quantiles come from SciPy.
"""

import subprocess
import sys
from pathlib import Path

import numpy as np
from scipy import optimize, special, stats

TARGET = Path(__file__).parents[1] / "jaxpsrl" / "random" / "_coefficients.py"
Z_MAX = 6.4  # 32 random bits reach 6.34 standard deviations
NORMAL_DEGREE, EXP2_DEGREE = 8, 5
GAMMA_DEGREES = (11, 8, 5, 3)  # in z/sqrt(a), for each power of 1/a
# The weight is the normal density, which makes the error one of the CDF. Its floor keeps the tails right too,
# and rises with a, where they are easier to fit.
NORMAL_FLOOR, GAMMA_FLOOR = 1e-2, 5e-4


def minimax(basis: np.ndarray, target: np.ndarray, weight: np.ndarray) -> np.ndarray:
    """The coefficients with the least largest weighted error."""
    # An orthogonal basis and a residual of order 1 keep the program above the solver's tolerances.
    q, r = np.linalg.qr(basis * weight[:, None])
    start = q.T @ (target * weight)
    residual = target * weight - q @ start
    unit = np.abs(residual).max()
    ones = np.ones((len(q), 1))
    best = optimize.linprog(
        np.eye(len(r) + 1)[-1],
        A_ub=np.block([[q, -ones], [-q, -ones]]),
        b_ub=np.concatenate([residual, -residual]) / unit,
        bounds=(None, None),
    ).x
    print(f"{len(r)} terms, largest weighted error {best[-1] * unit:.2g}")
    return np.linalg.solve(r, start + best[:-1] * unit)


def fit_normal() -> list[float]:
    """z / x as a polynomial in sqrt(4 - log(1 - x^2)) - 3, where x = P(|Z| < z)."""
    z = np.linspace(1e-3, Z_MAX, 2000)
    tail = 2 * stats.norm.sf(z)
    t = np.sqrt(4 - np.log(tail * (2 - tail))) - 3
    basis = (1 - tail)[:, None] * t[:, None] ** np.arange(NORMAL_DEGREE + 1)
    return minimax(basis, z, np.maximum(stats.norm.pdf(z), NORMAL_FLOOR)).tolist()


def fit_gamma() -> list[list[float]]:
    """log(G / a) as a polynomial in x = z / sqrt(a) and 1 / a, for a >= 1. Row k multiplies a^-k."""
    z, root = (g.ravel() for g in np.meshgrid(np.linspace(-Z_MAX, Z_MAX, 161), np.linspace(0.01, 1, 67)))
    a, x = root**-2, z * root
    g = np.where(z < 0, special.gammaincinv(a, stats.norm.cdf(z)), special.gammainccinv(a, stats.norm.sf(z)))
    z_per_log_g = np.exp(stats.gamma.logpdf(g, a) + np.log(g) - stats.norm.logpdf(z))
    # The first row starts 0 + 1 x exactly, so that the limit of large a is the right normal.
    free = [(k, i) for k, degree in enumerate(GAMMA_DEGREES) for i in range(degree + 1) if k or i > 1]
    basis = np.stack([x**i / a**k for k, i in free], axis=1)
    fitted = minimax(
        basis, np.log(g / a) - x, z_per_log_g * np.maximum(stats.norm.pdf(z), GAMMA_FLOOR * np.minimum(a, 30))
    )
    terms = {(0, 0): 0.0, (0, 1): 1.0} | dict(zip(free, fitted.tolist(), strict=True))
    return [[terms[k, i] for i in range(degree + 1)] for k, degree in enumerate(GAMMA_DEGREES)]


def fit_exp2() -> list[float]:
    """2^x from 0 to 1, with the least relative error that is exact at 0."""
    x = np.linspace(0, 1, 1000)
    return [1.0, *minimax(x[:, None] ** np.arange(1, EXP2_DEGREE + 1), 2**x - 1, 2**-x).tolist()]


def literal(numbers: list[float]) -> str:
    return "(" + ", ".join(str(np.float32(n)) for n in numbers) + ")"


if __name__ == "__main__":
    rows = "".join(f"    {literal(row)},\n" for row in fit_gamma())
    TARGET.write_text(
        '"""Polynomial coefficients, lowest power first. Written by tools/fit_sampler.py."""\n\n'
        f"NORMAL = {literal(fit_normal())}\n\nEXP2 = {literal(fit_exp2())}\n\nGAMMA = (\n{rows})\n"
    )
    subprocess.run([sys.executable, "-m", "ruff", "format", TARGET], check=True)
