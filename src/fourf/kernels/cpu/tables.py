"""Any smooth response as sixteen polynomials, so that one kernel serves every nonlinear element."""

import functools
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from fourf.kernels.cpu.lanes import LANES
from fourf.kernels.cpu.pointwise import TERMS

TOLERANCE = 1e-6


@dataclass(frozen=True)
class Table:
    """Coefficients of t and of dt/ds against s = x / (1 + x), where x is the scaled intensity."""

    values: np.ndarray
    slopes: np.ndarray
    rises: bool
    """Whether more light in always gives more light out."""


def tabulate(law: Callable[[Tensor], Tensor]) -> Table | None:
    """The law's table, or None if no table follows it closely or its own parameters train."""
    nodes, fit, misfit = _nodes()
    with torch.inference_mode(False), torch.enable_grad():
        fraction = torch.tensor((np.arange(LANES) + 0.5 + nodes[:, None]) / LANES)
        if law(fraction[:1, :1]).requires_grad:
            return None
        fraction.requires_grad_()
        values = law(fraction / (1 - fraction)) + 0j * fraction
        parts = (values.real, values.imag)
        slopes = [torch.autograd.grad(part.sum(), fraction, retain_graph=True)[0] for part in parts]
    tables = []
    for curve in (values.detach().numpy(), torch.complex(*slopes).numpy()):
        if not np.abs(misfit @ curve).max() <= TOLERANCE * np.abs(curve).max():
            return None
        terms = fit @ curve
        tables.append(np.hstack([terms.real, terms.imag]).astype(np.float32))
    passed = (fraction / (1 - fraction) * values.abs().square()).detach().T.flatten()
    return Table(tables[0], tables[1], bool((passed.diff() > 0).all()))


@functools.cache
def _nodes() -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Chebyshev nodes over one piece, with the matrices that give a fit and its residuals."""
    nodes = np.polynomial.chebyshev.chebpts1(2 * TERMS) / 2
    powers = np.vander(nodes, TERMS, increasing=True)
    fit = np.linalg.pinv(powers)
    return nodes, fit, powers @ fit - np.eye(len(nodes))
