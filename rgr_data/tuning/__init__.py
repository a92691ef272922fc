"""LoRA fine-tuning of the generator on a detection dataset."""
