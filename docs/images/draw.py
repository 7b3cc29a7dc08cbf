"""Draw the manual's pictures again: ``python docs/images/draw.py``."""

import contextlib
import re
import runpy
from pathlib import Path

import matplotlib.pyplot as plt
from PIL import Image

import geomsindy as gs

IMAGES = Path(__file__).resolve().parent


def draw_readme():
    """The damped pendulum example: its data and forecast, and its portrait."""
    example = runpy.run_path(str(IMAGES.parents[1] / "examples" / "damped_pendulum.py"))
    data, result = example["measure"](), example["main"]()
    figure, (left, right) = plt.subplots(1, 2, figsize=(10, 3.9), width_ratios=(8, 5), layout="constrained")
    gs.plotting.plot_forecast(result, data, ax=left)
    gs.plotting.plot_phase_portrait(result, data, ax=right)
    figure.suptitle("Found from the noisy angle alone:   " + ",   ".join(str(result).splitlines()[:2]))
    figure.savefig("readme.png", dpi=130)


def draw_page(name):
    """The page's own code saves its pictures."""
    page = (IMAGES.parent / name).read_text(encoding="utf-8")
    exec("\n".join(re.findall(r"```python\n(.*?)```", page, re.DOTALL)), {})


if __name__ == "__main__":
    with contextlib.chdir(IMAGES):
        draw_readme()
        draw_page("plots.md")
        draw_page("fields.md")
    for path in IMAGES.glob("*.png"):
        Image.open(path).convert("RGB").quantize(128, Image.Quantize.MAXCOVERAGE).save(path, optimize=True)
