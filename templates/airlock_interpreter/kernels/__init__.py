"""The Jupyter kernels. Each is a process of its own."""

import sys

# No client can ask for the debugger, which ipykernel would otherwise load at every start.
sys.modules["debugpy"] = None  # type: ignore[assignment]
