"""usage: python3 -m airlock_interpreter.kernels LANGUAGE -f CONNECTION_FILE"""

import sys

from ipykernel.kernelapp import IPKernelApp
from traitlets.config import Config

KERNELS = {
    "python": "python.PythonKernel",
    "javascript": "foreign.JavaScriptKernel",
    "bash": "foreign.BashKernel",
}

config = Config()
config.IPKernelApp.kernel_class = f"{__package__}.{KERNELS[sys.argv.pop(1)]}"
config.IPKernelApp.outstream_class = f"{__package__}.output.Stream"
config.IPKernelApp.capture_fd_output = False
config.HistoryManager.enabled = False
config.InteractiveShell.colors = "NoColor"
IPKernelApp.launch_instance(config=config)
