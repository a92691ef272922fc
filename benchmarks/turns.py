"""Time contenders in turns, each in a process of its own, so that a busy machine slows them all alike."""

import multiprocessing
import resource
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack
from pathlib import Path
from statistics import median

_work = None


def compare(contenders, rounds):
    """Per name: the first round's seconds, the median of the later rounds, and peak memory.

    A contender is a picklable callable that sets up, and returns a function of the round's number.
    """
    with ExitStack() as stack:
        spawn = multiprocessing.get_context("spawn")
        pools = {name: stack.enter_context(ProcessPoolExecutor(1, spawn)) for name in contenders}
        for name, contender in contenders.items():
            pools[name].submit(_set_up, contender).result()
        seconds = {name: [] for name in contenders}
        for number in range(rounds + 1):
            for name, pool in pools.items():
                seconds[name].append(pool.submit(_timed, number).result())
        return {
            name: {"first": first, "seconds": median(later), "megabytes": pools[name].submit(_peak).result()}
            for name, (first, *later) in seconds.items()
        }


def _cuda():
    torch = sys.modules.get("torch")
    return torch.cuda if torch and torch.cuda.is_initialized() else None


def _set_up(contender):
    global _work
    _work = contender()


def _timed(number):
    start = time.perf_counter()
    _work(number)
    if cuda := _cuda():
        cuda.synchronize()
    return time.perf_counter() - start


def _peak():
    if cuda := _cuda():
        return cuda.max_memory_allocated() / 1e6
    # The high-water mark in /proc starts afresh in a new program; getrusage's is inherited from the parent.
    if sys.platform == "linux":
        status = dict(line.split(":", 1) for line in Path("/proc/self/status").read_text().splitlines())
        return int(status["VmHWM"].split()[0]) * 1024 / 1e6
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
