"""The training loop, the same for one process and for many."""

from functools import partial
from itertools import chain, islice
from pathlib import Path

import torch
from accelerate import Accelerator

from rgr_data import Dataset, Detector, DivergedError, InputError, Saves, derive_seed, prefetched, track
from rgr_train.settings import TrainSettings
from rgr_train.training.batches import epoch_batches, steps_per_epoch
from rgr_train.training.examples import Example, load_example
from rgr_train.training.loss import sample_counts, weighted_loss
from rgr_train.training.optimizer import build_optimizer, rate_factor, set_rate


class Trainer:
    """Trains `detector` in place. `saved` is the file that an interrupted training resumes from."""

    def __init__(self, detector: Detector, settings: TrainSettings, saved: Path) -> None:
        self.settings = settings
        self.saved = saved
        # The detector autocasts itself, since accelerate allows one precision per process for ever.
        self.accelerator = Accelerator(cpu=detector.device.type == "cpu", mixed_precision="no")
        if settings.training.batch_size < self.accelerator.num_processes:
            raise InputError(
                "training.batch_size counts all processes' images: it must be at least their number."
            )
        detector.train().backbone.freeze(settings.training.trainable_stages)
        self.detector = detector
        self.model = self.accelerator.prepare_model(detector)
        self.optimizer = build_optimizer(detector, settings.training)
        self.scaler = torch.amp.GradScaler(detector.device.type, enabled=detector.dtype == torch.float16)

    def train(self, data: Dataset, rate: float) -> None:
        recipe, seed = self.settings.training, self.settings.seed
        rank, ranks = self.accelerator.process_index, self.accelerator.num_processes
        steps = recipe.epochs * steps_per_epoch(len(data), recipe.batch_size)
        parts = {name: getattr(self, name) for name in ("detector", "optimizer", "scaler")}
        saves = Saves(self.saved, recipe.save_seconds, **parts)
        first = saves.resume(steps)
        batches = chain.from_iterable(
            epoch_batches(data, recipe.batch_size, seed, e) for e in range(recipe.epochs)
        )
        shares = (batch[rank::ranks] for batch in islice(batches, first, None))
        with track("Training", steps - first) as advance:
            for step, examples in enumerate(prefetched(partial(load_example, data), shares), first):
                # Seeding each step makes its samples the same after a resume, with no state to save.
                _seed_sampling(derive_seed(seed, step, rank), self.detector.device)
                set_rate(self.optimizer, rate * rate_factor(step, steps, recipe))
                if not self.step(examples).isfinite():
                    raise DivergedError(
                        f"The loss is not finite at step {step + 1} of {steps}. Lower the rate."
                    )
                saves.save_if_due(step + 1)
                advance(1)

    def step(self, examples: list[Example]) -> torch.Tensor:
        """One update from this process's share of a batch."""
        pixels, targets, synthetic = zip(*examples, strict=True)
        losses = self.model(list(pixels), list(targets))
        counts = self.accelerator.reduce(sample_counts(losses), "sum")
        loss = weighted_loss(
            losses, torch.tensor(synthetic, device=counts.device), self.settings.loss, counts
        )
        self.optimizer.zero_grad()
        # Each loss is a share of the global one, so gradients must add up; DDP takes their mean.
        self.accelerator.backward(self.scaler.scale(loss * self.accelerator.num_processes))
        if limit := self.settings.training.max_gradient_norm:
            self.scaler.unscale_(self.optimizer)
            torch.nn.utils.clip_grad_norm_(self.detector.parameters(), limit)
        self.scaler.step(self.optimizer)
        self.scaler.update()
        # Summed, so that all processes stop together and none saves weights that another has spoilt.
        return self.accelerator.reduce(loss.detach(), "sum")


def _seed_sampling(seed: int, device: torch.device) -> None:
    """`torch.manual_seed` would also queue a stack trace for each absent kind of device, every step."""
    if device.type == "cuda":
        torch.cuda.manual_seed(seed)
    else:
        torch.default_generator.manual_seed(seed)
