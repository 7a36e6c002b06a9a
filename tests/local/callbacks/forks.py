"""Runs scripts in forks of one process, as a training library takes seconds to import."""

import json
import os
import runpy
import signal
import subprocess
import sys
import traceback
from pathlib import Path

SCRIPTS = Path(__file__).parent / "scripts"
OFFLINE = {
    "HF_HUB_OFFLINE": "1",
    "HF_HUB_DISABLE_TELEMETRY": "1",
    "DO_NOT_TRACK": "1",
    "AWS_EC2_METADATA_DISABLED": "true",
    "CUDA_VISIBLE_DEVICES": "",
    "OMP_NUM_THREADS": "1",
    "PYTHONUNBUFFERED": "1",
}
_IMPORTS = {
    "with_transformers.py": "from transformers import BertForSequenceClassification, Trainer",
    "with_lightning.py": "import lightning, torch._dynamo",
    "with_trees.py": "import lightgbm, xgboost",
}


class Forks:
    def __init__(self, script):
        self._script = SCRIPTS / script
        self._server = subprocess.Popen(
            [sys.executable, "-P", __file__, _IMPORTS[script]],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env=os.environ | OFFLINE,
            text=True,
            start_new_session=True,
        )

    def run(self, words, folder, env):
        """Its exit status, and all that it printed."""
        request = [str(self._script), list(map(str, words)), str(folder), env]
        print(json.dumps(request), file=self._server.stdin, flush=True)
        return int(self._server.stdout.readline()), (folder / "output").read_text()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        os.killpg(self._server.pid, signal.SIGKILL)
        self._server.communicate()


def _run(script, words, folder, env):
    os.chdir(folder)
    os.environ.update(env)
    output = os.open("output", os.O_WRONLY | os.O_CREAT | os.O_TRUNC | os.O_APPEND)
    os.dup2(output, 1)
    os.dup2(output, 2)
    sys.argv, sys.path[:0] = [script, *words], [str(SCRIPTS)]
    try:
        runpy.run_path(script, run_name="__main__")
    except SystemExit as error:
        return error.code or 0
    except BaseException:
        traceback.print_exc()
        return 1
    return 0


if __name__ == "__main__":
    exec(sys.argv[1])
    for line in sys.stdin:
        if not (child := os.fork()):
            os._exit(_run(*json.loads(line)))
        print(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]), flush=True)
