"""The gradient loop of every trainer."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import torch
from thinc.api import Model, Optimizer
from torch.optim.lr_scheduler import OneCycleLR

from ..progress import track_progress


class ThincOptimizer(NamedTuple):
    """Adapts a Thinc optimizer and its model to the interface of a torch optimizer."""

    model: Model
    optimizer: Optimizer

    def zero_grad(self) -> None:
        """Do nothing: Thinc clears the gradients after each update."""

    def step(self, closure: Callable[[], Any]) -> None:
        """Compute the gradients with `closure`, and apply them."""
        closure()
        self.model.finish_update(self.optimizer)


def minimize_loss(
    backpropagate_loss: Callable[[int], Any],
    optimizer: torch.optim.Optimizer | ThincOptimizer,
    steps: int,
    *,
    warmup_fraction: float | None = None,
) -> None:
    """Run `steps` updates.

    backpropagate_loss (Callable[[int], Any]): Accumulates the gradients of that step.
    optimizer (torch.optim.Optimizer | ThincOptimizer): Applies the gradients.
    steps (int): The number of updates.
    warmup_fraction (float | None): For a torch optimizer, use a one-cycle schedule that reaches
        its learning rate after this fraction of the steps.
    """
    schedule = None
    if warmup_fraction is not None and isinstance(optimizer, torch.optim.Optimizer):
        # OneCycleLR divides by the length of each phase, so neither may be empty.
        warmup_steps = max(2, warmup_fraction * steps)
        total_steps = max(steps, int(warmup_steps) + 1)
        rates = [group["lr"] for group in optimizer.param_groups]
        schedule = OneCycleLR(optimizer, rates, total_steps, pct_start=warmup_steps / total_steps)

    def closure(step: int) -> Any:
        optimizer.zero_grad()
        return backpropagate_loss(step)

    for step in track_progress(range(steps), "Training"):
        optimizer.step(partial(closure, step))
        if schedule:
            schedule.step()
    optimizer.zero_grad()
