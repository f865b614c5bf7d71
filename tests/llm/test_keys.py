import os
import subprocess
import sys

from tests.support import ROOT

TRACK = """
import json, sys
from tests.support.recipes import settings
from jepa_memory.experiments.settings import Job
from jepa_memory.experiments.tracking import public_settings, tracked
values = settings("train", *sys.argv[1:])
job = Job.model_validate({name: values[name] for name in Job.model_fields if name in values})
with tracked(job) as log:
    log({"loss": 1})
print(json.dumps(public_settings(job)))
"""


def test_neither_a_password_nor_a_key_reaches_wandb_or_a_checkpoints_config(tmp_path):
    overrides = ["data=logs", "data.path=postgresql://ana:hunter2@127.0.0.1/db", "logger=wandb", "logger.mode=offline"]
    environment = os.environ | {"PYTHONPATH": str(ROOT), "OPENROUTER_API_KEY": "sk-hunter2"}
    done = subprocess.run([sys.executable, "-c", TRACK, *overrides], capture_output=True, text=True, env=environment)
    assert done.returncode == 0, done.stderr
    written = b"".join(path.read_bytes() for path in tmp_path.rglob("*") if path.is_file())
    assert b"data=logs" in written and "data=logs" in done.stdout
    assert b"hunter2" not in written + (done.stdout + done.stderr).encode()
