"""The compiled pass over a part's sparse vectors.

Each step multiplies a sparse vector with the shared vector, and adds a multiple of it to that.

| method | a sparse vector is | the shared one is | a step |
|---|---|---|---|
| cd, hinge | an example | the weights | on its dual variable (Hsieh and others, 2008) |
| cd, logistic | an example | the weights | the same, by Newton (Yu, Huang and Lin, 2011) |
| cd, lasso | a feature | the residuals | on its weight, by soft thresholding |
| sgd | an example | the weights | implicit, and so stable at any size |

If σ stale copies of a row change at once, their sum would overshoot. So a copy moves σ times as
far as the change that it contributes. This is CoCoA+ (Ma and others, 2015) with a σ for each
row. The values are stored times √σ and the copy is kept over √σ, so a step never sees σ.

On features in arbitrary units, the dual problem is too ill-conditioned for any number of passes.
So `cd` works on one with the extra penalty (w − z)'(M − I)(w − z) λ / 2, in the metric M of
`preconditioner.py`, and moves the centre z to the weights before each pass. The extra penalty
vanishes as they converge, so the optimum is the same (a proximal point method; Rockafellar, 1976).
Moving the centre adds (I − M⁻¹)(w − z) to the weights, shared among the parts with the feature.

The lasso's `cd` does not depend on the features' scales. Against their correlations it has the
momentum of FISTA (Beck and Teboulle, 2009), but only where all parts step at once: among parts
that take turns, momentum diverges.

Each pass takes every vector once, in a new order: a fixed one can be slower by orders of magnitude
on correlated data. Only *runs* of vectors are shuffled, so that memory is still read in order.

A step that changes nothing is still carried out, so the time does not depend on the values.
"""

from __future__ import annotations

import math

import numpy as np

from ...compiled.block import Block, array_field, float_field, int_field
from ...compiled.hashing import hashed
from ...compiled.jit import inlined, int64, nonallocating_kernel
from ...spec.arrays import Floats

HINGE, LOGISTIC, LASSO = range(3)
_ADDING, _SHRINKING, _THRESHOLDING = range(3)
_NEWTON_STEPS, _NEWTON_TOLERANCE = 40, 0.1
_MIN_STEP = 1e-200
_MOMENTUM_DELAY, _FADING, _MAX_GROWTH = 3, 0.8, 30.0


class Vectors(Block):
    """The kernel's state for one part."""

    loss = int_field()
    is_sgd = int_field()
    decay = float_field()
    seed = int_field()
    step_scale = float_field()
    """Converts the step from the user's units to the metric's."""
    anticipation = float_field()
    """1 if the other parts move their centres as this one does, and else 0."""
    step = array_field(np.float64)
    passes = array_field(np.int64)
    streak = array_field(np.int64)
    """The passes that have had momentum."""
    recent_length = array_field(np.float64)
    least_length = array_field(np.float64)
    """The squared length of a pass's steps. This and the four arrays above hold one number each."""
    run_starts = array_field(np.int64)
    run_order = array_field(np.int64)

    starts = array_field(np.int64)
    visit = array_field(np.int32)
    value = array_field(np.float32)

    target = array_field(np.float64)
    squares = array_field(np.float64)
    bound = array_field(np.float64)
    """The bound on a dual variable, or the threshold of a weight."""
    variable = array_field(np.float64)
    logit = array_field(np.float64)
    lead = array_field(np.float64)
    """How far momentum has carried the lasso's weight beyond its `variable`."""
    previous = array_field(np.float64)
    """The seven arrays above have one value per vector, and those below have one per visit."""

    inward = array_field(np.float64)
    """The factor from a shared value to its copy."""
    outward = array_field(np.float64)
    """The factor from a change in the copy to a change in the shared value."""
    copies = array_field(np.float32)
    """σ"""
    inertia = array_field(np.float64)
    """This part's share of 1 − M⁻¹. It is empty if M is the identity."""
    centre = array_field(np.float64)
    velocity = array_field(np.float64)
    """What the `lead` adds to a residual."""
    penalty = array_field(np.float64)
    pull = array_field(np.float64)
    """The factor by which an sgd step shrinks a weight, or the lasso's threshold."""
    copy = array_field(np.float64)
    start = array_field(np.float64)
    """The copy before the pass."""
    given = array_field(np.float64)


@inlined
def _product(state: Vectors, first: int, last: int) -> float:
    """Return a dot product with the copy, in four sums that the processor can overlap."""
    value, visit, copy = state.value, state.visit, state.copy
    a = b = c = d = 0.0
    while first + 4 <= last:
        a += value[first] * copy[visit[first]]
        b += value[first + 1] * copy[visit[first + 1]]
        c += value[first + 2] * copy[visit[first + 2]]
        d += value[first + 3] * copy[visit[first + 3]]
        first += 4
    for at in range(first, last):
        a += value[at] * copy[visit[at]]
    return (a + b) + (c + d)


@inlined
def _sigmoid(value: float) -> float:
    return 1 / (1 + math.exp(min(-value, 700.0)))


@inlined
def _logistic_dual(state: Vectors, number: int, margin: float) -> float:
    """Solve t + margin + ‖x‖² (α(t) − α) = 0 and return α(t) = bound × sigmoid(t).

    That is convex below 0 and concave above, so Newton converges if a step across 0 stops there.
    """
    bound, squares, old = state.bound[number], state.squares[number], state.variable[number]
    logit, new = state.logit[number], old
    for turn in range(_NEWTON_STEPS):
        change = (logit + margin + squares * (new - old)) / (1 + squares * new * (1 - new / bound))
        if turn and abs(change) < _NEWTON_TOLERANCE:
            break
        logit = 0.0 if logit * (logit - change) < 0 else logit - change
        new = bound * _sigmoid(logit)
    state.logit[number] = logit
    return float(new)


@inlined
def _coordinate_step(state: Vectors, number: int, product: float) -> float:
    old, target, bound = state.variable[number], state.target[number], state.bound[number]
    if state.loss == HINGE:
        new = min(max(old + (1 - target * product) / state.squares[number], 0.0), bound)
    elif state.loss == LOGISTIC:
        new = _logistic_dual(state, number, target * product)
    else:
        free = old * state.squares[number] - product
        new = (free - min(max(free, -bound), bound)) / state.squares[number]
    state.variable[number] = new
    return float(target * (new - old))


@inlined
def _gradient_step(state: Vectors, number: int, product: float) -> float:
    step = state.step[0] * state.step_scale
    target, squares = state.target[number], state.squares[number]
    if state.loss == HINGE:
        return float(target * min(max((1 - target * product) / squares, 0.0), step))
    if state.loss == LOGISTIC:
        slope = _sigmoid(-target * product)
        return float(target * step * slope / (1 + step * squares * min(slope, 0.25)))
    return float(step * (target - product) / (1 + step * squares))


@inlined
def _moved(method: int, copy: Floats, pull: Floats, visit: int, by: float) -> float:
    moved = copy[visit] + by
    if method == _SHRINKING:
        return float(moved * pull[visit])
    if method == _THRESHOLDING:
        return float(moved - min(max(moved, -pull[visit]), pull[visit]))
    return float(moved)


@inlined
def _add(state: Vectors, method: int, first: int, last: int, times: float) -> None:
    """Add a multiple of a vector. Four values are read at a time, since writes might alias."""
    value, visit, copy, pull = state.value, state.visit, state.copy, state.pull
    while first + 4 <= last:
        i, j, k, m = visit[first], visit[first + 1], visit[first + 2], visit[first + 3]
        copy[i], copy[j], copy[k], copy[m] = (
            _moved(method, copy, pull, i, times * value[first]),
            _moved(method, copy, pull, j, times * value[first + 1]),
            _moved(method, copy, pull, k, times * value[first + 2]),
            _moved(method, copy, pull, m, times * value[first + 3]),
        )
        first += 4
    for at in range(first, last):
        copy[visit[at]] = _moved(method, copy, pull, visit[at], times * value[at])


@inlined
def _step(state: Vectors, number: int) -> None:
    first, last = state.starts[number], state.starts[number + 1]
    product = _product(state, first, last)
    if not state.is_sgd:
        _add(state, int64(_ADDING), first, last, _coordinate_step(state, number, product))
        return
    times = _gradient_step(state, number, product)
    if state.loss == LASSO:
        _add(state, int64(_THRESHOLDING), first, last, times)
    else:
        _add(state, int64(_SHRINKING), first, last, times)


@inlined
def _begin(state: Vectors, shared: Floats) -> None:
    """Move the centre, and copy the shared vector."""
    copy, start, inward = state.copy, state.start, state.inward
    if len(state.inertia):
        inertia, copies, anticipation = state.inertia, state.copies, state.anticipation
        given, centre = state.given, state.centre
        for place in range(len(shared)):
            weight = shared[place]
            push = inertia[place] * (weight - centre[place])
            ahead = weight + anticipation * copies[place] * push
            copy[place] = start[place] = ahead * inward[place]
            centre[place], shared[place] = weight, weight + push
            given[place] += push
    else:
        for place in range(len(shared)):
            copy[place] = start[place] = shared[place] * inward[place]
    state.anticipation = 1.0


@inlined
def _momentum(state: Vectors) -> float:
    """Set each weight's lead, and return the momentum.

    Convergence with coordinate steps is unproven, so a part drops momentum if its steps grow.
    """
    variable, previous, lead, length = state.variable, state.previous, state.lead, 0.0
    for number in range(len(lead)):
        length += state.squares[number] * (variable[number] - previous[number] - lead[number]) ** 2
    recent = state.recent_length[0] = max(length, _FADING * state.recent_length[0])
    if recent > _MAX_GROWTH * state.least_length[0]:
        state.least_length[0] = 0
    elif length > 0:
        state.least_length[0] = min(state.least_length[0], recent)
    state.streak[0] = state.streak[0] + 1 if state.least_length[0] else 0
    momentum = state.streak[0] / (state.streak[0] + _MOMENTUM_DELAY)
    for number in range(len(lead)):
        lead[number] = momentum * (variable[number] - previous[number])
    return float(momentum)


@inlined
def _end(state: Vectors, shared: Floats) -> None:
    copy, start, outward, velocity = state.copy, state.start, state.outward, state.velocity
    if len(velocity):
        momentum = _momentum(state)
        for place in range(len(shared)):
            change = (copy[place] - start[place]) * outward[place]
            velocity[place] = momentum * (velocity[place] + change)
            shared[place] += change + velocity[place]
        return
    given = state.given
    for place in range(len(shared)):
        change = (copy[place] - start[place]) * outward[place]
        shared[place] += change
        given[place] += change


@nonallocating_kernel
def sweep(state: Vectors, shared: Floats) -> None:
    """Take one step on each vector. `shared` has one value per visit."""
    if not len(shared):
        return
    _begin(state, shared)
    pull, penalty, is_lasso = state.pull, state.penalty, state.loss == LASSO
    step = state.step[0] * state.step_scale
    for place in range(len(pull)):
        force = step * penalty[place]
        pull[place] = force if is_lasso else 1 / (1 + force)
    for number in range(len(state.lead)):
        state.previous[number] = state.variable[number]
        state.variable[number] += state.lead[number]
    order, state.passes[0] = state.run_order, state.passes[0] + 1
    for turn in range(len(order)):
        other = turn + hashed(state.seed, state.passes[0], turn) % (len(order) - turn)
        order[turn], order[other] = order[other], order[turn]
        for number in range(state.run_starts[order[turn]], state.run_starts[order[turn] + 1]):
            _step(state, number)
    _end(state, shared)
    state.step[0] = max(state.step[0] * state.decay, _MIN_STEP)
