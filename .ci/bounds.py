"""Print each direct dependency, pinned to its lower bound. Spark is left out for its size."""

import re
import sys
import tomllib
from pathlib import Path

project = tomllib.loads(Path("pyproject.toml").read_text())["project"]
extras = [each for name, extra in project["optional-dependencies"].items() if name != "spark" for each in extra]

for requirement in project["dependencies"] + extras:
    if requirement.startswith(f"{project['name']}["):
        continue
    if not (bound := re.fullmatch(r"([^<>=!~;]+)[>=]=([^,;]+)[^;]*(;.*)?", requirement)):
        sys.exit(f"In pyproject.toml, '{requirement}' needs a lower bound, written first: NAME>=VERSION")
    print(f"{bound[1]}=={bound[2]}{bound[3] or ''}")
