"""Print the lowest versions that pyproject.toml allows, as requirements."""

import tomllib
from pathlib import Path

project = tomllib.loads(Path("pyproject.toml").read_text(encoding="utf-8"))["project"]
extras = [project["optional-dependencies"][name] for name in ("busynet", "dask", "frames", "plot")]
for requirements in (project["dependencies"], *extras):
    for requirement in requirements:
        if not requirement.startswith("torch"):
            print(requirement.replace(">=", "=="))
