"""Coordinate descent on a penalised quadratic. `quadratic.Curvature` explains the arguments.

The search keeps the *image* of its step so far: the information times the step or, by rows, the
change in each linear predictor times its variance. Either gives any coefficient's slope.
"""

import numpy as np

from covstats.compiled import compiled
from covstats.engine.blocks import Array


@compiled
def descend(
    matrix: Array,
    units: Array,
    variances: Array,
    anchors: Array,
    gradients: Array,
    betas: Array,
    penalties: Array,
    lasso: Array,
    ridge: Array,
    precision: float,
    floor: float,
) -> tuple[Array, Array]:
    """Move each row of `betas` to its maximum. Gives the steps' sizes, and where it crawled."""
    (width, length), by_rows = matrix.shape, variances.shape[1] > 0
    sizes, crawled = np.empty(len(betas)), np.empty(len(betas), np.bool_)
    order, diagonal = np.empty(width, np.uint32), np.empty(width)
    # The coefficients and the image where this sweep began, and where the one before it did.
    began, line = np.empty(width), np.empty(width)
    images = np.empty((3, length), matrix.dtype)
    image, image_began, line_image = images[0], images[1], images[2]
    for k in range(len(betas)):
        beta, anchor, gradient, weights = betas[k], anchors[k], gradients[k], variances[k]
        penalty, count, seed, gained = penalties[k], 0, 1, 0.0
        image[:] = 0
        for j in range(width):
            # By rows, a column that the penalty holds is left to the next exact gradient.
            if not by_rows or beta[j] or anchor[j] or abs(gradient[j]) > penalty * lasso[j]:
                order[count], diagonal[j] = j, -1
                count += 1
        members, thorough, crawled[k] = order[:count], True, True
        for j in members:
            if beta[j] != anchor[j]:
                _add(image, matrix, weights, j, (beta[j] - anchor[j]) * units[j], j)

        for sweep in range(60 + count // 4):
            began, line, image_began, line_image = line, began, line_image, image_began
            for i in range(length):
                image_began[i] = image[i]
            for i in range(1, count):  # in any fixed order, correlated columns are very slow
                seed = seed * 48271 % 2147483647
                other = seed * (i + 1) >> 31
                members[i], members[other] = members[other], members[i]
            gain, moved, move = 0.0, order[0], 0.0
            for j in members:
                began[j] = beta[j]
                if by_rows and not (thorough or beta[j]):
                    continue
                pull = gradient[j] - units[j] * _add(image, matrix, weights, moved, move, j)
                bound, move = penalty * lasso[j], 0.0
                if beta[j] or abs(pull) > bound:
                    if diagonal[j] < 0:
                        diagonal[j] = units[j] ** 2 * _diagonal(matrix, weights, j)
                    pull, bend = pull + diagonal[j] * beta[j], diagonal[j] + penalty * ridge[j]
                    held = abs(pull) <= bound or bend <= 0
                    new = 0.0 if held else (pull - bound if pull > 0 else pull + bound) / bend
                    gain += bend * (new - beta[j]) ** 2
                    moved, move, beta[j] = j, (new - beta[j]) * units[j], new
            if move:
                _add(image, matrix, weights, moved, move, moved)

            gained += gain
            enough = max(precision * gained, floor)
            if not gain > enough and (thorough or not by_rows):
                crawled[k] = False
                break
            thorough = gain < 4 * enough or sweep % 4 == 1  # else the zeros are passed over
            if not sweep:
                continue

            # Parallel tangents: go on along the line from where the sweep before this one began,
            # to its summit or until a coefficient reaches zero.
            for i in range(length):
                line_image[i] = image[i] - line_image[i]
            for j in members:
                if line[j] and not beta[j]:
                    _add(line_image, matrix, weights, j, line[j] * units[j], j)
                line[j] = beta[j] - line[j] if beta[j] else 0.0
            slope = -_inner(line_image, image, weights)
            bend, furthest = _inner(line_image, line_image, weights), 1e3
            for j in members:
                signed = lasso[j] if beta[j] > 0 else -lasso[j]
                slope += line[j] * (gradient[j] - penalty * (signed + ridge[j] * beta[j]))
                bend += penalty * ridge[j] * line[j] ** 2
                if not by_rows:
                    slope -= line[j] * units[j] * image[j]
                    bend += line[j] * units[j] * line_image[j]
                if line[j] * signed < 0:
                    furthest = min(furthest, -beta[j] / line[j])
            if slope > 0 and bend > 0:
                reach = min(slope / bend, furthest)
                for j in members:
                    beta[j] += reach * line[j]
                for i in range(length):
                    image[i] += reach * line_image[i]

        sizes[k] = _inner(image, image, weights)
        if not by_rows:
            for j in members:
                sizes[k] += (beta[j] - anchor[j]) * units[j] * image[j]
    return sizes, crawled


@compiled
def _add(image: Array, matrix: Array, weights: Array, moved: int, move: float, j: int) -> float:
    """Add one coefficient's move to the image, and in the same pass read column `j` against it."""
    by, total = image.dtype.type(move), image.dtype.type(0)
    if len(weights):
        for i in range(len(image)):
            image[i] = value = image[i] + by * weights[i] * matrix[moved, i]
            total += value * matrix[j, i]
        return total
    for i in range(len(image) if move else 0):
        image[i] += by * matrix[moved, i]
    return image[j]


@compiled
def _diagonal(matrix: Array, weights: Array, j: int) -> float:
    total = matrix.dtype.type(0)
    for i in range(len(weights)):
        total += weights[i] * matrix[j, i] * matrix[j, i]
    return total if len(weights) else matrix[j, j]


@compiled
def _inner(first: Array, second: Array, weights: Array) -> float:
    """By rows, u'Hv from the images of u and v."""
    total = 0.0
    for i in range(len(weights)):
        total += np.float64(first[i]) * second[i] / (weights[i] + 1e-300)
    return total
