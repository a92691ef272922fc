"""`rgr-train run`."""

import logging
from dataclasses import dataclass

from rgr_data import Cost, ImageSource, Tuning, Workdir, classes_not_in, open_source, revised
from rgr_train.sequence.curriculum import build_curriculum
from rgr_train.sequence.graph import Node, in_order
from rgr_train.sequence.inheritance import differences, inherit
from rgr_train.sequence.leaks import without_leaks
from rgr_train.sequence.methods import REPLAYING, Methods
from rgr_train.sequence.outcome import MethodResult, Outcome
from rgr_train.sequence.probe import probe
from rgr_train.sequence.replay import Replayer
from rgr_train.sequence.splits import read_splits
from rgr_train.settings import RunSettings
from rgr_train.training.weights import backbone_weights

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class PlannedStep:
    title: str
    done: bool
    """A step after an unfinished one counts as not done, though it may turn out to be."""
    cost: Cost


def run(settings: RunSettings, source: ImageSource | None = None) -> list[MethodResult]:
    """Take each method through the tasks, building only what the work folder lacks.

    `source` stands in for the generator that the settings name.
    """
    job = _Run(settings, source)
    steps = job.plan()
    if not all(step.done for step in steps):
        sum((step.cost for step in steps), Cost()).announce("roughly")
    for number, node in enumerate(job.nodes, 1):
        if not node.done:
            log.info("[%d/%d] %s", number, len(job.nodes), node.title)
            node.step.run()
        node.check(node.step.folder)
    return [outcome.result() for outcome in job.outcomes]


def plan(settings: RunSettings, source: ImageSource | None = None) -> list[PlannedStep]:
    """Check all that `run` would, and list its steps without taking them."""
    return _Run(settings, source).plan()


def _tuning(settings: RunSettings, workdir: Workdir) -> Tuning | None:
    if not (data := settings.lora.data):
        return None
    if given := settings.generator.folder or settings.generator.lora:
        log.info("The generator is not fine-tuned on %s, because %s was given.", data, given)
        return None
    return Tuning(data, settings.lora.split, settings, workdir)


class _Run:
    def __init__(self, settings: RunSettings, source: ImageSource | None) -> None:
        workdir = Workdir(settings.workdir)
        train, test = read_splits(settings, workdir)
        settings, record = inherit(settings, train, workdir)
        curriculum = build_curriculum(settings, train, test, workdir)
        if curriculum.old:
            settings = settings.model_copy(update={"detector": curriculum.old.architecture})
        last = len(curriculum.tasks) - 1
        tuning = None
        if last and set(settings.methods) & set(REPLAYING):
            if not source and (tuning := _tuning(settings, workdir)):
                settings = revised(settings, {"generator.lora": str(tuning.step.folder)})
            replayed = classes_not_in(
                curriculum.seen(last if "rgr" in settings.methods else last - 1), curriculum.waived
            )
            source = source or open_source(settings, workdir, replayed)
        else:
            source = None
        curriculum = without_leaks(curriculum, source, tuning, settings)
        first = Node("Fine-tune the generator", lambda: tuning.step, cost=tuning.cost) if tuning else None
        replayer = Replayer(source, curriculum, settings, workdir, record, first) if source else None
        self.methods = Methods(curriculum, settings, workdir, replayer)
        if not curriculum.old or "joint" in settings.methods:
            backbone_weights(settings)
        self.outcomes = [Outcome(self.methods, method) for method in dict.fromkeys(settings.methods)]
        # Whoever built this replay with `scs` has seen what each class got.
        reviewed = record and not differences(settings, record)
        probed = curriculum.old and not (settings.protocol or reviewed)
        probes = [probe(replayer)] if replayer and probed else []
        self.nodes = in_order([*probes, *(outcome.node for outcome in self.outcomes)])

    def plan(self) -> list[PlannedStep]:
        drawing = self._drawing_cost()
        steps = [
            PlannedStep(node.title, done := node.done, Cost() if done else node.cost()) for node in self.nodes
        ]
        return (
            [PlannedStep("Generate images, as replay needs them", False, drawing), *steps]
            if drawing.seconds
            else steps
        )

    def _drawing_cost(self) -> Cost:
        """All methods and tasks share the pool, so each class's images count once."""
        methods, tries = self.methods, dict[str, int]()
        if not (replayer := methods.replayer):
            return Cost()
        for method in methods.settings.methods:
            for task in range(methods.last + 1):
                if (node := methods.replay(method, task)) and not node.done:
                    for name, count in replayer.tries(task, method == "rgr").items():
                        tries[name] = max(count, tries.get(name, 0))
        return replayer.drawing_cost(tries)
