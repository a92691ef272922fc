"""One set of settings as a graph of steps."""

import logging
from dataclasses import replace

from rgr_data import Dataset, ImageSource, Tuning, Workdir, classes_not_in, open_source, revised
from rgr_train.sequence.curriculum import build_curriculum
from rgr_train.sequence.graph import Node, in_order
from rgr_train.sequence.inheritance import differences, inherit
from rgr_train.sequence.leaks import without_leaks
from rgr_train.sequence.methods import REPLAYING, STAGED, Methods
from rgr_train.sequence.outcome import Outcome
from rgr_train.sequence.probe import probe
from rgr_train.sequence.replay import Replayer
from rgr_train.sequence.splits import benchmark_of
from rgr_train.settings import Method, RunSettings, suited_to
from rgr_train.training.weights import backbone_weights

log = logging.getLogger(__name__)


class Experiment:
    """Building one checks its data, weights and source of images."""

    def __init__(
        self,
        settings: RunSettings,
        splits: tuple[Dataset, Dataset],
        workdir: Workdir,
        source: ImageSource | None,
    ) -> None:
        train, test = splits
        settings, record = inherit(suited_to(settings, train.classes), train, workdir)
        # rgr+ would select anew, and by default a run trains on the export that the user has looked at.
        as_exported = record and not (settings.methods or settings.replay.ranked)
        names: tuple[Method, ...] = ("rgr",) if as_exported else settings.chosen_methods
        curriculum = build_curriculum(settings, train, test, workdir)
        if curriculum.old:
            settings = settings.model_copy(update={"detector": curriculum.old.architecture})
        last = len(curriculum.tasks) - 1
        tuning = None
        if last and set(names) & set(REPLAYING):
            if not source and (tuning := _tuning(settings, workdir)):
                settings = revised(settings, {"generator.lora": str(tuning.step.folder)})
            replayed = classes_not_in(
                curriculum.seen(last if set(names) & set(STAGED) else last - 1), curriculum.waived
            )
            source = source or open_source(settings, workdir, replayed)
        else:
            source = None
        curriculum = without_leaks(curriculum, source, tuning, settings)
        first = Node("Fine-tune the generator", lambda: tuning.step, cost=tuning.cost) if tuning else None
        self.settings, self._names = settings, names
        self.replayer = Replayer(source, curriculum, settings, workdir, record, first) if source else None
        self._methods = Methods(curriculum, settings, workdir, self.replayer)
        if not curriculum.old or "joint" in names:
            backbone_weights(settings)
        benchmark = benchmark_of(train, curriculum.test)
        self.outcomes = [Outcome(self._methods, name, benchmark) for name in names]
        # The strictest selection that the run makes.
        strictest = settings if {"igr", "rgr"} & set(names) else settings.of_method("rgr+")
        # Whoever built this replay with `scs` has seen what each class got.
        reviewed = record and not differences(strictest, record)
        probed = curriculum.old and not (settings.protocol or reviewed)
        probes = [probe(replace(self.replayer, settings=strictest))] if self.replayer and probed else []
        self.nodes = in_order([*probes, *(outcome.node for outcome in self.outcomes)])

    def tries(self) -> list[dict[str, int]]:
        """For each replay that is yet to be selected, how many images of each class it tries at most."""
        return [
            self.replayer.tries(task, method in STAGED)
            for method in self._names
            for task in range(self._methods.last + 1)
            if self.replayer and (node := self._methods.replay(method, task)) and not node.done
        ]


def _tuning(settings: RunSettings, workdir: Workdir) -> Tuning | None:
    if not (data := settings.lora.data):
        return None
    if given := settings.generator.folder or settings.generator.lora:
        log.info("The generator is not fine-tuned on %s, because %s was given.", data, given)
        return None
    return Tuning(data, settings.lora.split, settings, workdir)
