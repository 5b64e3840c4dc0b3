"""Draws docs/workers.png from the table of quality against workers in docs/performance.md."""

import re
from collections import defaultdict

import matplotlib.pyplot as plt

from benchmarks.harness import ROOT

STYLES = {"corpusmill": "o-", "plain mean": "s--", "MLlib": "^:"}
rows = defaultdict(list)
pattern = rf"^\| skip-gram, ({'|'.join(STYLES)}) \| (\d+) \| ([\d.]+) \| ([\d.]+) \| ([\d.]+) \|"
for rule, *numbers in re.findall(pattern, (ROOT / "docs/performance.md").read_text(), re.MULTILINE):
    rows[rule].append(list(map(float, numbers)))
figure, panels = plt.subplots(1, 3, figsize=(10, 3), layout="constrained")
for column, (panel, title) in enumerate(zip(panels, ("WordSim-353", "SimLex-999", "Analogies"), strict=True), 1):
    for rule, style in STYLES.items():
        panel.plot([row[0] for row in rows[rule]], [row[column] for row in rows[rule]], style, label=rule)
    panel.set(title=title, xlabel="workers", xscale="log", xticks=[1, 2, 4, 16, 64], xticklabels=[1, 2, 4, 16, 64])
    panel.minorticks_off()
    panel.spines[["top", "right"]].set_visible(False)
panels[0].legend(frameon=False)
figure.savefig(ROOT / "docs/workers.png", dpi=110)
