"""What each preset changes. The settings' own defaults are the preset `paper`."""

from typing import Any

PRESETS: dict[str, dict[str, dict[str, Any]]] = {
    "paper": {},
    "light": {
        "detector": {
            "backbone": "resnet18",
            "pyramid_stages": (3, 4),
            "pyramid_channels": 128,
            "anchor_sizes": ((32, 64), (96, 144), (208, 288)),
            "head_width": 256,
            "min_size": 224,
            "max_size": 320,
            "anchor_samples": 128,
            "roi_samples": 64,
            "train_proposals": 200,
            "test_proposals": 100,
        },
        "training": {
            "trainable_stages": 2,
            "epochs": 6,
            "rate": 0.02,
            "later_rate": 0.01,
            "warmup_steps": 30,
            "schedule": "cosine",
            "max_gradient_norm": 10,
        },
    },
}
