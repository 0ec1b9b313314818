"""Does what a first analysis does, so that the snapshot holds all that this loads lazily."""

import io

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from IPython.display import display

table = pd.read_csv(io.StringIO("day,kind,amount\n2024-01-01,a,1.5\n"), parse_dates=["day"])
table["noise"] = np.random.default_rng().random()
display(table, table.describe())
table.groupby("kind")["amount"].sum().plot.bar(title="amount")
plt.show()
