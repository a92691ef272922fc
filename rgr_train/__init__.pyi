from .demo.run import DemoResult, demo
from .errors import DivergedError
from .evaluation import evaluate
from .metrics.summary import Metrics, Scores, measure
from .sequence.outcome import MethodResult
from .sequence.run import PlannedStep, plan, run
from .settings import LossWeights, RunSettings, TrainingSettings, TrainSettings
from .training.fit import FitResult, fit

__all__ = [
    "DemoResult",
    "DivergedError",
    "FitResult",
    "LossWeights",
    "MethodResult",
    "Metrics",
    "PlannedStep",
    "RunSettings",
    "Scores",
    "TrainSettings",
    "TrainingSettings",
    "demo",
    "evaluate",
    "fit",
    "measure",
    "plan",
    "run",
]
