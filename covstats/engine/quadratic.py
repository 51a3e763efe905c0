"""The exact maximum of a quadratic, less `sum(bound * |b| + ridge * b**2 / 2)`.

The quadratic is given by its information and its gradient at `beta`. Once the signs at the maximum
are known, it solves a linear system; the work is in finding them. Failure gives NaN.
"""

import numpy as np
from scipy.linalg import lapack

from covstats.engine.blocks import Array

_JITTER = 1e-10  # keeps collinear columns solvable. It shortens a step, but moves no fixed point.
_GUESSES = 3


def maximum(information: Array, gradient: Array, beta: Array, bound: Array, ridge: Array) -> Array:
    """Go towards the solution for the present signs, drop a coefficient that reaches zero on the
    way, and on arrival admit those that the penalty cannot hold. Every move is uphill."""
    jitter = _jitter(information.diagonal())
    target, extra = gradient + information @ beta + jitter * beta, jitter + ridge
    free = bound == 0
    signs = np.sign(np.where(beta == 0, gradient * (np.abs(gradient) > bound), beta))
    for _ in range(10 * len(beta) + 10):
        active = free | (signs != 0)
        goal = _solve(information, extra, target - bound * signs, active)
        crossing = (goal * signs * bound < 0).nonzero()[0]
        if len(crossing):
            reach = beta[crossing] / (beta[crossing] - goal[crossing])
            beta = beta + (nearest := reach.min()) * (goal - beta)
            stopped = crossing[reach <= nearest]
            beta[stopped] = signs[stopped] = 0
            continue
        beta, pull = goal, target - information @ goal
        entering = (~active & (np.abs(pull) > bound * (1 + 1e-9))).nonzero()[0]
        if not len(entering):
            return beta
        signs[entering] = np.sign(pull[entering])
    return np.full(len(beta), np.nan)


def maxima(
    informations: list[Array], gradients: Array, betas: Array, bounds: Array, ridges: Array
) -> Array:
    """`maximum` for each row. A few guesses at all the signs together settle most rows sooner."""
    own = np.array([information.diagonal() for information in informations])
    jitter = _jitter(own)
    targets, extras = gradients + products(informations, betas) + jitter * betas, jitter + ridges
    goals, pulls = betas.copy(), gradients + own * betas
    signs, todo = np.sign(pulls) * (np.abs(pulls) > bounds), np.arange(len(betas))
    for _ in range(_GUESSES):
        active, right = (signs != 0) | (bounds == 0), targets - bounds * signs
        for k in todo.tolist():
            goals[k] = _solve(informations[k], extras[k], right[k], active[k])
        pulls[todo] = targets[todo] - products([informations[k] for k in todo], goals[todo])
        leaving, entering = ~(goals * signs * bounds >= 0), ~active & (np.abs(pulls) > bounds)
        signs = np.where(entering, np.sign(pulls), signs * ~leaving)
        if not len(todo := (leaving | entering).any(axis=1).nonzero()[0]):
            break
    for k in todo.tolist():
        goals[k] = maximum(informations[k], gradients[k], betas[k], bounds[k], ridges[k])
    return goals


def products(matrices: list[Array], vectors: Array) -> Array:
    return np.array(list(map(np.dot, matrices, vectors)))


def _jitter(diagonal: Array) -> Array:
    return np.where(diagonal > 0, _JITTER * diagonal, 1)


def _solve(matrix: Array, extra: Array, right: Array, active: Array) -> Array:
    """The solution among the active coefficients, with `extra` added to the diagonal."""
    solution, among = np.zeros(len(right)), active.nonzero()[0]
    if len(among):
        matrix = matrix.take(among, 0).take(among, 1)
        matrix.ravel()[:: len(among) + 1] += extra[among]
        _, found, failed = lapack.dposv(matrix.T, right[among], lower=True, overwrite_a=True)
        solution[among] = np.nan if failed else found
    return solution
