"""Sample from a loaded pipeline."""

import logging
import time
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from PIL import Image

from rgr_data.errors import InputError
from rgr_data.generation.recipe import configure
from rgr_data.generation.source import Drawing
from rgr_data.progress import Cost
from rgr_data.settings import GeneratorSettings

log = logging.getLogger(__name__)

JPEG_BYTES_PER_PIXEL = 0.5
# Out of 255. An overflow in half precision gives a black picture and no flag.
BLACK = 3
SLOW_SECONDS = 5
ENCODINGS_KEPT = 256

# The arguments that `encode_prompt` returns, in order. Other pipelines get their prompts as text.
_SD = "prompt_embeds", "negative_prompt_embeds"
EMBEDDINGS = {
    "StableDiffusionPipeline": _SD,
    "StableDiffusionXLPipeline": (*_SD, "pooled_prompt_embeds", "negative_pooled_prompt_embeds"),
}


class Sampler:
    def __init__(self, pipeline: Any, settings: GeneratorSettings) -> None:
        self.pipeline = pipeline
        self.options = configure(pipeline, settings)
        self.batch_size = settings.batch_size
        self._negative = self.options.pop("negative_prompt", None)
        self._encodings: dict[str, tuple[torch.Tensor, ...]] = {}

    def sample(self, prompts: Sequence[str], seeds: Sequence[int]) -> Iterator[Drawing]:
        while size := min(self.batch_size, len(seeds)):
            try:
                yield from self._batch(prompts[:size], seeds[:size])
                prompts, seeds = prompts[size:], seeds[size:]
            except torch.OutOfMemoryError as error:
                if size == 1:
                    raise InputError(
                        "The GPU has too little memory for one image. Lower generator.size, or free the GPU."
                    ) from error
                self.batch_size = size // 2
                log.warning("Out of memory: sampling %d images at a time from now on.", self.batch_size)

    def measure(self) -> Cost:
        """The cost of one image, from the times of a one-step and a two-step sample."""
        seconds, on_cpu = [], self.pipeline.device.type == "cpu"
        # The first call on a GPU mostly loads kernels.
        for steps in (1, 2) if on_cpu else (1, 1, 2):
            start = time.perf_counter()
            output = self._run(["A photo"], [0], {**self.options, "num_inference_steps": steps})
            seconds.append(time.perf_counter() - start)
        per_step = max(seconds[-1] - seconds[-2], seconds[-1] / 10)
        total = seconds[-1] + per_step * (self.options["num_inference_steps"] - 2)
        if on_cpu and total > SLOW_SECONDS:
            log.warning(
                "There is no GPU, so an image takes about %d seconds. A few-step model such as "
                "stabilityai/sd-turbo is faster, and --from-folder needs none.",
                total,
            )
        return Cost(total, int(output.images[0, ..., 0].size * JPEG_BYTES_PER_PIXEL))

    def _batch(self, prompts: Sequence[str], seeds: Sequence[int]) -> list[Drawing]:
        parts, rows = self.pipeline.components, list[int]()
        denoiser = parts.get("unet") or parts["transformer"]
        with denoiser.register_forward_hook(lambda _, __, result: rows.append(len(result[0]))):
            output = self._run(prompts, seeds, self.options)
        flags = getattr(output, "nsfw_content_detected", None) or [False] * len(seeds)
        drawings = []
        for pixels, flagged, prompt, seed in zip(output.images, flags, prompts, seeds, strict=True):
            failure = "flagged by the safety checker" if flagged else _defect(pixels)
            picture = None if failure else Image.fromarray((pixels * 255).round().astype(np.uint8))
            drawings.append(Drawing(picture, failure, prompt, seed, sum(rows) // len(seeds)))
        return drawings

    @torch.no_grad()
    def _run(self, prompts: Sequence[str], seeds: Sequence[int], options: dict[str, Any]) -> Any:
        text: dict[str, object] = {"prompt": list(prompts)}
        if names := EMBEDDINGS.get(type(self.pipeline).__name__):
            text = dict(
                zip(names, map(torch.cat, zip(*map(self._encoded, prompts), strict=True)), strict=True)
            )
        elif self._negative:
            text["negative_prompt"] = [self._negative] * len(prompts)
        # With one generator per image, its noise does not depend on the batch.
        generators = [torch.Generator().manual_seed(seed) for seed in seeds]
        return self.pipeline(**text, generator=generators, output_type="np", **options)

    def _encoded(self, prompt: str) -> tuple[torch.Tensor, ...]:
        if prompt not in self._encodings:
            if len(self._encodings) == ENCODINGS_KEPT:
                del self._encodings[next(iter(self._encodings))]
            self._encodings[prompt] = self.pipeline.encode_prompt(
                prompt,
                device=self.pipeline.device,
                num_images_per_prompt=1,
                do_classifier_free_guidance=True,
                negative_prompt=self._negative,
            )
        return self._encodings[prompt]


def _defect(pixels: NDArray[np.float32]) -> str | None:
    if not np.isfinite(pixels).all():
        return "not a number"
    return "black" if pixels.max() * 255 < BLACK else None
