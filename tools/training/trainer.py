"""The training loop of every model: device placement, mixed precision, checkpoints and resuming."""

import logging
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path

import torch
from torch import Tensor, nn
from torch.optim import Optimizer
from torch.optim.lr_scheduler import LambdaLR, LRScheduler

LossFunction = Callable[[int], Mapping[str, Tensor]]
"""Takes the zero-based step, runs the model on one batch, and returns named loss terms. Their sum is minimized."""

log = logging.getLogger(__name__)


class Trainer:
    """Optimizes `model`, and resumes from `checkpoint_path` if that file exists.

    Move `model` to `device` before creating `optimizers`. The modules of `extra_modules`, such as an average of the
    weights, are only saved and restored.
    """

    def __init__(
        self,
        model: nn.Module,
        optimizers: Sequence[Optimizer],
        device: torch.device,
        *,
        schedulers: Sequence[LRScheduler] = (),
        max_gradient_norm: float | None = None,
        checkpoint_path: Path | None = None,
        checkpoint_interval_steps: int = 250,
        extra_modules: Sequence[nn.Module] = (),
    ) -> None:
        self.step = 0
        """The number of completed steps."""
        self._model, self._optimizers, self._schedulers, self._device = model, optimizers, schedulers, device
        self._max_gradient_norm = max_gradient_norm
        self._checkpoint_path, self._checkpoint_interval_steps = checkpoint_path, checkpoint_interval_steps
        self._components: list[nn.Module | Optimizer | LRScheduler] = [model, *extra_modules, *optimizers, *schedulers]
        if checkpoint_path and checkpoint_path.exists():
            checkpoint = torch.load(checkpoint_path, map_location=device)
            self.step = checkpoint["step"]
            for component, state in zip(self._components, checkpoint["states"], strict=True):
                component.load_state_dict(state)

    def run_steps(self, compute_losses: LossFunction, stop_step: int) -> Iterator[int]:
        """Train until `step` reaches `stop_step`, and yield `step` after each update.

        A checkpoint is saved after the yield, so it includes what the caller did to `extra_modules`.
        """
        recent_losses: list[Tensor] = []
        interval_start = time.monotonic()
        while self.step < stop_step:
            self._model.train()
            # Seeding each step makes a resumed run draw the same random numbers as an uninterrupted one.
            torch.manual_seed(self.step)
            with enable_mixed_precision(self._device):
                losses = compute_losses(self.step)
            loss_terms = torch.stack([loss.float() for loss in losses.values()])
            self._update_weights(loss_terms.sum())
            recent_losses.append(loss_terms.detach())
            self.step += 1
            yield self.step
            if self.step % self._checkpoint_interval_steps == 0 or self.step == stop_step:
                means = torch.stack(recent_losses).mean(0)
                if not means.isfinite().all():
                    raise FloatingPointError(f"the losses {[*losses]} are {means.tolist()} at step {self.step}")
                self.save_checkpoint()
                summary = ", ".join(f"{name} {mean:.3f}" for name, mean in zip(losses, means.tolist(), strict=True))
                steps_per_second = len(recent_losses) / (time.monotonic() - interval_start)
                log.info("Step %d of %d, %.2f steps/s: %s", self.step, stop_step, steps_per_second, summary)
                recent_losses, interval_start = [], time.monotonic()

    def train_model(self, compute_losses: LossFunction, stop_step: int) -> None:
        """Train until `step` reaches `stop_step`."""
        for _ in self.run_steps(compute_losses, stop_step):
            pass

    def save_checkpoint(self) -> None:
        if self._checkpoint_path:
            temporary_path = self._checkpoint_path.with_suffix(".partial")
            states = [component.state_dict() for component in self._components]
            torch.save({"step": self.step, "states": states}, temporary_path)
            temporary_path.replace(self._checkpoint_path)

    def _update_weights(self, loss: Tensor) -> None:
        self._model.zero_grad()
        torch.autograd.backward(loss)
        if self._max_gradient_norm is not None:
            nn.utils.clip_grad_norm_(self._model.parameters(), self._max_gradient_norm)
        for optimizer in self._optimizers:
            optimizer.step()
        for scheduler in self._schedulers:
            scheduler.step()


def enable_mixed_precision(device: torch.device) -> torch.autocast:
    """Return a context that computes in bfloat16 if `device` supports it natively. Emulation is far slower."""
    is_supported = device.type == "cuda" or bool(torch.cpu.get_capabilities().get("avx512_bf16"))
    return torch.autocast(device.type, torch.bfloat16, enabled=is_supported)


def create_schedulers(
    optimizers: Sequence[Optimizer], total_steps: int, warmup_steps: int, decay_fraction: float
) -> list[LRScheduler]:
    def compute_factor(step: int) -> float:
        return compute_trapezoid_factor(step, total_steps, warmup_steps, decay_fraction)

    return [LambdaLR(optimizer, compute_factor) for optimizer in optimizers]


def compute_trapezoid_factor(step: int, total_steps: int, warmup_steps: int, decay_fraction: float) -> float:
    """Return a learning rate factor that rises for `warmup_steps`, and falls over the last `decay_fraction`."""
    return min(1, (step + 1) / warmup_steps, (1.01 - (step + 1) / total_steps) / decay_fraction)
