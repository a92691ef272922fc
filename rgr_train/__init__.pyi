from .demo.run import DemoResult, demo
from .deploying.agreement import Agreement, ClassAgreement
from .deploying.drift import DriftResult, drift
from .deploying.gate import Gate
from .deploying.prediction import PredictResult, predict
from .deploying.settings import DriftSettings
from .evaluation import evaluate
from .metrics.summary import Metrics, Scores, measure
from .reporting.command import ReportResult, report
from .reporting.record import described
from .sequence.fetch import fetch
from .sequence.outcome import MethodResult
from .sequence.run import PlannedStep, plan, run
from .sequence.sweep import without_sweeping
from .settings import LossWeights, RunSettings, TrainingSettings, TrainSettings
from .starter import InitResult, init
from .training.fit import FitResult, fit

__all__ = [
    "Agreement",
    "ClassAgreement",
    "DemoResult",
    "DriftResult",
    "DriftSettings",
    "FitResult",
    "Gate",
    "InitResult",
    "LossWeights",
    "MethodResult",
    "Metrics",
    "PlannedStep",
    "PredictResult",
    "ReportResult",
    "RunSettings",
    "Scores",
    "TrainSettings",
    "TrainingSettings",
    "demo",
    "described",
    "drift",
    "evaluate",
    "fetch",
    "fit",
    "init",
    "measure",
    "plan",
    "predict",
    "report",
    "run",
    "without_sweeping",
]
