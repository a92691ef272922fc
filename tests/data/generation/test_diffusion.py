"""A real diffusers pipeline, with random weights."""

import json
import shutil

import numpy as np
import pytest
import torch
from diffusers import EulerDiscreteScheduler, StableDiffusionPipeline
from diffusers.pipelines.stable_diffusion import StableDiffusionSafetyChecker
from peft import LoraConfig, get_peft_model_state_dict
from safetensors.torch import save_file
from transformers import CLIPConfig, CLIPImageProcessor

from rgr_data import ClassPool, GeneratorSettings, InputError
from rgr_data.generation.diffusion import DiffusionSource
from rgr_data.generation.sampler import Sampler
from tests.samples import build_pipeline


def source(model, workdir, seed=0, **settings):
    return DiffusionSource(GeneratorSettings(**{"model": str(model), "steps": 2, **settings}), seed, workdir)


def pixels(drawings):
    return np.array([drawing.content for drawing in drawings], dtype=float)


def test_an_image_follows_from_seed_class_and_number_alone(pipeline, workdir):
    together = list(source(pipeline, workdir, batch_size=3).draw("cat", range(3)))
    (alone,) = source(pipeline, workdir, batch_size=1).draw("cat", [2])
    assert (alone.seed, alone.prompt) == (together[2].seed, "A realistic clear photo of a cat")
    # Batches round differently, the more so in bf16.
    assert (
        np.abs(pixels([alone]) - pixels(together)[2]).mean()
        < 2
        < np.abs(pixels([alone]) - pixels(together)[1]).mean()
    )
    others = [
        *source(pipeline, workdir, seed=1).draw("cat", [2]),
        *source(pipeline, workdir).draw("dog", [2]),
    ]
    assert len({drawing.seed for drawing in together + others}) == 5


def test_the_pool_draws_an_image_once_and_again_only_if_it_is_deleted(pipeline, workdir):
    first = ClassPool(source(pipeline, workdir), "cat", workdir)
    entries = first.take(range(3), lambda _: None)
    files = [first.image(entry).path for entry in entries]
    files[1].unlink()
    written = files[0].stat().st_mtime_ns
    second = ClassPool(source(pipeline, workdir, batch_size=1), "cat", workdir)
    assert second.missing(range(4)) == [1, 3]
    assert [entry.seed for entry in second.take(range(3), lambda _: None)] == [
        entry.seed for entry in entries
    ]
    assert files[1].exists()
    assert files[0].stat().st_mtime_ns == written


def test_images_of_different_settings_never_pass_for_each_other(pipeline, workdir, tmp_path):
    moved, edited = (shutil.copytree(pipeline, tmp_path / name) for name in ("moved", "edited"))
    config = edited / "scheduler/scheduler_config.json"
    config.write_text(json.dumps(json.loads(config.read_text()) | {"beta_end": 0.03}))
    changes = [{}, {"seed": 1}, {"steps": 3}, {"guidance": 2}, {"size": 64}, {"prompt": "{class}"}]
    sources = [source(pipeline, workdir, **change) for change in changes] + [source(edited, workdir)]
    keys = [ClassPool(each, "cat", workdir).key for each in sources]
    assert len(set(keys)) == len(keys)
    assert ClassPool(source(moved, workdir, batch_size=7), "cat", workdir).key == keys[0]


def test_only_stable_diffusion_1_gets_the_fast_scheduler(pipeline, tmp_path):
    other = build_pipeline()
    other.scheduler = EulerDiscreteScheduler(steps_offset=1)
    other.save_pretrained(tmp_path / "other")
    samplers = [
        Sampler(GeneratorSettings(model=str(model)), None) for model in (pipeline, tmp_path / "other")
    ]
    found = [(type(s._pipeline.scheduler).__name__, s._options["num_inference_steps"]) for s in samplers]
    assert found == [("DPMSolverMultistepScheduler", 20), ("EulerDiscreteScheduler", 50)]


@pytest.mark.parametrize("failure", ["black", "not a number", "flagged by the safety checker"])
def test_failed_images_are_recorded_with_their_reason(tmp_path, workdir, failure):
    spoilt = build_pipeline()
    if failure.startswith("flagged"):
        small = {"hidden_size": 8, "intermediate_size": 8, "num_hidden_layers": 1, "num_attention_heads": 1}
        checker = StableDiffusionSafetyChecker(CLIPConfig(vision_config=small, projection_dim=8))
        checker.concept_embeds_weights.fill_(-2)
        spoilt.register_modules(safety_checker=checker, feature_extractor=CLIPImageProcessor())
    else:
        spoilt.vae.decoder.conv_out.bias.data.fill_(-100 if failure == "black" else torch.nan)
    spoilt.save_pretrained(tmp_path / "spoilt")
    pool = ClassPool(source(tmp_path / "spoilt", workdir), "cat", workdir)
    assert [(entry.failure, entry.file) for entry in pool.take([0], lambda _: None)] == [(failure, "")]
    assert not pool.missing([0])


def test_a_lora_changes_the_images_and_one_that_loads_nothing_is_an_error(pipeline, workdir, tmp_path):
    unet = build_pipeline().unet
    unet.add_adapter(LoraConfig(r=2, target_modules=["to_q", "to_v", "to_out.0"], init_lora_weights=False))
    layers = {name: 5 * value for name, value in get_peft_model_state_dict(unet).items()}
    StableDiffusionPipeline.save_lora_weights(tmp_path / "lora", unet_lora_layers=layers)
    plain = source(pipeline, workdir)
    for path in (tmp_path / "lora", tmp_path / "lora/pytorch_lora_weights.safetensors"):
        tuned = source(pipeline, workdir, lora=path)
        assert tuned.identity("cat") != plain.identity("cat")
        assert np.abs(pixels(tuned.draw("cat", [0])) - pixels(plain.draw("cat", [0]))).mean() > 1
    save_file(layers, tmp_path / "unprefixed.safetensors")
    with pytest.raises(InputError, match="no weights for this pipeline"):
        source(pipeline, workdir, lora=tmp_path / "unprefixed.safetensors").prepare()


def test_a_model_that_cannot_be_had_gets_advice(workdir, tmp_path):
    with pytest.raises(InputError, match=r"'nobody/nothing' is not on this disk.*give a folder"):
        source("nobody/nothing", workdir)
    with pytest.raises(InputError, match="not a diffusers pipeline"):
        source(tmp_path, workdir)
