"""A user's script, with no `__main__` guard: python probe.py finish|fail|stay [WORKERS]. Reports what it runs on."""

import json
import os
import sys
import time

from dlmdist.engine.clusters import connect

ending, *workers = sys.argv[1:]

with connect(*map(int, workers)) as client:
    from dlmdist.engine.resources import resources
    from dlmdist.engine.runner import Runner

    runner = Runner()
    have = resources(runner)
    report = {
        "workers": have.workers,
        "threads": have.threads,
        "memory": have.memory,
        "squares": runner.map(pow, [(number, 2) for number in range(8)]),
        "scheduler": client and client.scheduler.address,
        "pids": client and client.run(os.getpid),
        "pid": os.getpid(),
        "imported_distributed": "distributed" in sys.modules,
    }
    if client:  # each worker fetches a value from the one before it
        value = 0
        for address in report["pids"]:
            value = client.submit(sum, [value, 1], workers=[address])
        report["relayed"] = value.result()
    print(json.dumps(report), flush=True)
    if ending == "fail":
        sys.exit(2)
    if ending == "stay":
        runner.map(time.sleep, [(600,)] * have.threads)
