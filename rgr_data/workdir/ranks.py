"""The processes that torchrun started, as far as files are concerned."""

import os


def is_main_process() -> bool:
    return int(os.environ.get("RANK", 0)) == 0


def wait_for_all_processes() -> None:
    if int(os.environ.get("WORLD_SIZE", 1)) > 1:
        from rgr_data.hardware import processes

        processes().wait_for_everyone()
