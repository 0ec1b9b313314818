"""Plots a table with E2B's code interpreter, and saves the chart as chart.png."""

import base64
import sys
from pathlib import Path

from e2b_code_interpreter import Sandbox

with Sandbox.create(allow_internet_access=False) as sandbox:
    sandbox.files.write("sales.csv", "city,amount\nOslo,3\nLima,4\nOslo,2\n")
    sandbox.run_code("import pandas; totals = pandas.read_csv('sales.csv').groupby('city').sum()")
    print("best:", sandbox.run_code("print(totals.amount.idxmax())").logs.stdout[0].strip())

    plotted = sandbox.run_code("totals.plot.bar();")
    if plotted.error:
        sys.exit(plotted.error.traceback)
    Path("chart.png").write_bytes(base64.b64decode(plotted.results[0].png))
