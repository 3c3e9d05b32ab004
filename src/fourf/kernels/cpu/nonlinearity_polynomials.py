"""Fitting a smooth nonlinear response by sixteen polynomials, so that one kernel serves any law."""

import functools
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from fourf.kernels.cpu.pointwise import PIECES, ROOTS, TERMS
from fourf.kernels.cpu.simd import LANES

TOLERANCE = 1e-6


@dataclass(frozen=True)
class Table:
    """The piecewise polynomial coefficients of a nonlinear transmission t, and of its slope dt/ds.

    Both are functions of s = 1 − (1 + x)^(−1 / 2^roots), where x is the scaled intensity.
    """

    values: np.ndarray
    slopes: np.ndarray
    roots: int
    parts: int
    """2 if they are complex, and 1 if they are real."""


def tabulate(law: Callable[[Tensor], Tensor], wide: bool = False) -> Table | None:
    """Return a `Table` of piecewise polynomials fitted to a nonlinear transmission `law`.

    The result is None if they do not fit closely, or if the law has trainable parameters.
    """
    with torch.inference_mode(False), torch.enable_grad():
        fraction = torch.tensor(_fractions())
        if law(fraction[:1, :1]).requires_grad:
            return None
        fraction.requires_grad_()
        values = law(_intensity(fraction, wide)) + 0j * fraction
        parts = (values.real, values.imag)
        slopes = [torch.autograd.grad(part.sum(), fraction, retain_graph=True)[0] for part in parts]
    tables, largest = [], values.detach().abs().max().item()
    for curve in (values.detach().numpy(), torch.complex(*slopes).numpy()):
        if not _is_smooth(curve, largest):  # the slope of a level law is only rounding error
            return None
        terms = (_nodes()[1] @ curve).reshape(TERMS, -1, LANES)
        tables.append(np.dstack([terms.real, terms.imag]).astype(np.float32))
    is_complex = any(table[..., LANES:].any() for table in tables)
    return Table(tables[0], tables[1], ROOTS[wide], 1 + is_complex)


@torch.no_grad()
def is_increasing(law: Callable[[Tensor], Tensor], wide: bool = False) -> bool:
    """Return whether a `law` is smooth, and its transmitted intensity rises with the input."""
    intensity = _intensity(_fractions(), wide)
    curve = law(torch.from_numpy(intensity)).expand(intensity.shape).numpy(force=True)
    return _is_smooth(curve) and bool(
        (np.diff((intensity * np.abs(curve) ** 2).T.ravel()) > 0).all()
    )


def _intensity(fraction: Any, wide: bool) -> Any:
    return (1 - fraction) ** -(2 ** ROOTS[wide]) - 1


def _is_smooth(curve: np.ndarray, least_size: float = 0.0) -> bool:
    return np.abs(_nodes()[2] @ curve).max() <= TOLERANCE * max(np.abs(curve).max(), least_size)


def _fractions() -> np.ndarray:
    return (np.arange(PIECES) + 0.5 + _nodes()[0][:, None]) / PIECES


@functools.cache
def _nodes() -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return Chebyshev nodes over one piece, and the matrices that give a fit and its residuals."""
    nodes = np.polynomial.chebyshev.chebpts1(2 * TERMS) / 2
    powers = np.vander(nodes, TERMS, increasing=True)
    fit = np.linalg.pinv(powers)
    return nodes, fit, powers @ fit - np.eye(len(nodes))
