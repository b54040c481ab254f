"""Limited-memory BFGS on top of a problem's own preconditioner, stopping on the gradient."""

import math
from collections import deque
from collections.abc import Callable, Iterator
from typing import Protocol, Self, TypeVar

from ogive.arrays import Floats

MEMORY = 20
_MOST_TRIALS = 12


class Position(Protocol):
    """An objective evaluated somewhere."""

    @property
    def values(self) -> Floats: ...
    @property
    def objective(self) -> float: ...
    @property
    def gradient(self) -> Floats: ...
    @property
    def noise(self) -> float:
        """How far numerical integration alone may lower the objective."""

    @property
    def followed_long_step(self) -> bool:
        """The step that led here was so long that earlier curvature no longer applies."""

    def solve(self, gradient: Floats) -> Floats:
        """Multiply by a rough inverse of minus the Hessian."""

    def moved(self, step: Floats) -> Self | None:
        """The position after this step or, if the step is too long to try, None."""


Where = TypeVar("Where", bound=Position)


def climb(
    position: Where, memory: deque[tuple[Floats, Floats]] | None = None
) -> Iterator[tuple[Where, float]]:
    """Yield ever better positions, each with the length of its gradient in standard errors.

    That length is about the distance left to the maximum. Ends only when no step helps.
    """
    memory = deque(maxlen=MEMORY) if memory is None else memory
    while True:
        gradient = position.gradient
        plain = position.solve(gradient)
        direction = _two_loops(gradient, memory, position.solve) if memory else plain
        yield position, math.sqrt(max(float(gradient @ direction), float(gradient @ plain), 0.0))

        better = _search(position, direction)
        if better is None and memory:
            memory.clear()
            better = _search(position, plain)
        if better is None:
            return
        step, fall = better.values - position.values, gradient - better.gradient
        if better.followed_long_step:
            memory.clear()
        elif step @ fall > 1e-3 * abs(step @ gradient):
            memory.append((step, fall))
        position = better


def _two_loops(
    gradient: Floats, memory: deque[tuple[Floats, Floats]], solve: Callable[[Floats], Floats]
) -> Floats:
    shares = []
    for step, fall in reversed(memory):
        shares.append(step @ gradient / (step @ fall))
        gradient = gradient - shares[-1] * fall
    direction = solve(gradient)
    for (step, fall), share in zip(memory, reversed(shares), strict=True):
        direction = direction + (share - fall @ direction / (step @ fall)) * step
    return direction


def _search(position: Where, direction: Floats) -> Where | None:
    step, trials = direction, 0
    while trials < _MOST_TRIALS and (promised := float(position.gradient @ step)) > 1e-14:
        trial = position.moved(step)
        if trial is None:
            step = 0.7 * step
            continue
        gain = trial.objective - position.objective
        # Close to the maximum the gain drowns in noise, but the two gradients still measure it.
        if abs(gain) <= position.noise:
            gain = (promised + float(trial.gradient @ step)) / 2
        if gain >= 1e-3 * promised:
            return trial
        step, trials = step * max(0.1, promised / (2 * (promised - gain))), trials + 1
    return None
