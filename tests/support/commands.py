"""The `jepa-memory` command in this process, which spares loading the encoder again."""

import io
import sys
from subprocess import CompletedProcess

import pytest

from jepa_memory.interfaces.cli.main import main


def command(*arguments, stdin=""):
    streams = {
        name: io.TextIOWrapper(io.BytesIO(text.encode()), "utf-8", write_through=True)
        for name, text in {"stdin": stdin, "stdout": "", "stderr": ""}.items()
    }
    with pytest.MonkeyPatch.context() as patch, pytest.raises(SystemExit) as ended:
        patch.setattr(sys, "argv", ["jepa-memory", *map(str, arguments)])
        for name, stream in streams.items():
            patch.setattr(sys, name, stream)
        main()
    stdout, stderr = (streams[name].buffer.getvalue().decode() for name in ("stdout", "stderr"))
    if isinstance(status := ended.value.code, str):  # as the interpreter treats it
        status, stderr = 1, f"{stderr}{status}\n"
    return CompletedProcess(arguments, status or 0, stdout, stderr)
