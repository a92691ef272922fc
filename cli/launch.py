"""`--processes`: start this very command again under torchrun."""

import os
import sys

import typer

from rgr_data import InputError

SIGNALLED = 128


def relaunch(processes: str | None) -> None:
    """It returns only in the processes that do the work."""
    if not processes or "WORLD_SIZE" in os.environ:
        return
    import torch
    from torch.distributed.elastic.multiprocessing import SignalException
    from torch.distributed.elastic.multiprocessing.errors import ChildFailedError
    from torch.distributed.run import parse_args, run

    if processes != "gpus" and not (processes.isdecimal() and int(processes)):
        raise InputError(f"--processes takes a number or 'gpus', not '{processes}'.")
    gpus = torch.cuda.device_count()
    count = gpus if processes == "gpus" else int(processes)
    if not count or 0 < gpus < count:
        raise InputError(
            f"--processes {processes} needs a GPU for each process, and this machine has {gpus}."
        )
    launcher = [f"--nproc-per-node={count}", "--standalone", "--local-addr=127.0.0.1", "--no-python"]
    try:
        run(parse_args([*launcher, sys.executable, *sys.orig_argv[1:]]))
    except ChildFailedError as error:
        # The process has said what went wrong.
        raise typer.Exit(max(1, error.get_first_failure()[1].exitcode)) from None
    except SignalException as error:
        raise typer.Exit(SIGNALLED + error.sigval) from None
    raise typer.Exit
