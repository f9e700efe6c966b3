"""The process that trains for `scheduler`: `python -m benchmarks.runs.worker FOLDER THREADS`.

It reads one run a line and answers in JSON lines. It ends when its input closes, so it does not
outlive a killed parent.
"""

import gc
import json
import os
import queue
import signal
import sys
import threading
import traceback
from typing import Any

from filelock import Timeout

from zach_keras.common import tf
from zach_keras.errors import InputError, arguments_as_flags
from zach_keras.progress import OnProgress
from zach_keras.training.runtime import keep_freed_memory

from .execute import execute
from .folder import RunFolder
from .spec import Run


def attempt(run: Run, folder: RunFolder, report: OnProgress) -> dict[str, Any]:
    """Try a run, and say how it ended: "done", "busy" (another command has it) or "failed"."""
    try:
        with folder.lock(run).acquire(timeout=0):
            if folder.result(run) is None:
                execute(run, folder, report)
    except Timeout:
        return {"state": "busy"}
    except (InputError, OSError) as error:
        return {"state": "failed", "reason": str(error), "expected": True}
    except Exception:  # One run's fault, whatever it is, must not end a grid.
        return {"state": "failed", "reason": traceback.format_exc().strip()}
    return {"state": "done"}


def main() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # The parent decides.
    answers = os.fdopen(os.dup(1), "w", buffering=1)
    os.dup2(2, 1)
    keep_freed_memory()
    tf.config.threading.set_intra_op_parallelism_threads(int(sys.argv[2]))
    folder = RunFolder(sys.argv[1])
    orders: queue.Queue[str] = queue.Queue()

    def listen() -> None:
        for line in sys.stdin:
            orders.put(line)
        os._exit(0)

    def report(done: float, total: float) -> None:
        print(json.dumps({"state": "running", "share": done / total}), file=answers)

    threading.Thread(target=listen, daemon=True).start()
    while True:
        print(json.dumps(attempt(Run.from_json(orders.get()), folder, report)), file=answers)
        gc.collect()


if __name__ == "__main__":
    with arguments_as_flags():  # Only the commands start workers.
        main()
