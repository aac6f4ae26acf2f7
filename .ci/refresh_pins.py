"""Move every pin in pyproject.toml to the newest version released before today."""

import datetime
import json
import subprocess
import tomllib
from collections import defaultdict
from pathlib import Path

ROOT = Path(__file__).parent.parent


def pins(lock: Path) -> list[str]:
    """One line for each package, or several where its version depends on the Python."""
    packages = defaultdict(list)
    for package in tomllib.loads(lock.read_text("utf-8"))["package"]:
        if package["name"] != "storylm":
            packages[package["name"]].append(package)
    lines = []
    for name, versions in packages.items():
        for package in versions:
            markers = package.get("resolution-markers", []) if len(versions) > 1 else []
            pythons = {
                " and ".join(part for part in marker.split(" and ") if "python" in part)
                for marker in markers
            }
            condition = " or ".join(f"({python})" for python in sorted(pythons))
            lines.append(f"{name}=={package['version']}" + (f" ; {condition}" if markers else ""))
    return lines


def main() -> None:
    project, lock = ROOT / "pyproject.toml", ROOT / "uv.lock"
    before = project.read_text("utf-8")
    today = datetime.datetime.now(datetime.UTC).date()
    start = before.split("[tool.uv]\n")[0] + f'[tool.uv]\nexclude-newer = "{today}T00:00:00Z"\n'
    project.write_text(start, "utf-8", newline="\n")
    if subprocess.run(["uv", "lock", "--upgrade"], cwd=ROOT).returncode:
        project.write_text(before, "utf-8", newline="\n")
        raise SystemExit("uv could not resolve the dependencies. pyproject.toml is unchanged.")
    lines = "".join(f"    {json.dumps(line)},\n" for line in pins(lock))
    project.write_text(f"{start}constraint-dependencies = [\n{lines}]\n", "utf-8", newline="\n")
    subprocess.run(["uv", "lock"], cwd=ROOT, check=True)


if __name__ == "__main__":
    main()
