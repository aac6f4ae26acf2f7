"""Has the learner edited the code that decides a run's weights?

Each such file is fingerprinted by its syntax tree, so comments, docstrings and formatting don't
count. stock.txt holds the fingerprints of the files as they were released. To release a change of
those files, write it anew:  uv run python -m storylm.edits
"""

import ast
import functools
import hashlib
import tomllib
from pathlib import Path

from storylm.places import PACKAGE, course_file

STOCK = PACKAGE / "stock.txt"
FOLDERS = ("model", "training", "fast", "instruct")
BYSTANDERS = ("__init__", "evaluation", "decoder", "word_counts", "ask", "asked", "scoreboard")
GPT_FILE = "storylm/model/gpt.py"
LAST_LAYER = f"{GPT_FILE}:GPT.forward"  # the sampled softmax restates this one method

Edits = dict[str, str]  # for each edited file, its fingerprint


@functools.cache
def sources() -> dict[str, bytes]:
    """Read once, so that a file which is saved during training is not taken for what ran."""
    patterns = [f"{folder}/*.{suffix}" for folder in FOLDERS for suffix in ("py", "toml")]
    paths = [path for pattern in patterns for path in sorted(PACKAGE.glob(pattern))]
    paths = [path for path in [*paths, PACKAGE / "runs/loop.py"] if path.stem not in BYSTANDERS]
    named = {path.relative_to(PACKAGE.parent).as_posix(): path for path in paths}
    named["day3_train.py"] = course_file("day3_train.py")
    return {name: path.read_bytes() for name, path in named.items()}


def outline(node: object) -> object:
    """A syntax tree as plain lists. Empty and zero fields are left out: each Python adds some."""
    if isinstance(node, list):
        return [
            outline(item)
            for item in node
            if not (isinstance(item, ast.Expr) and isinstance(item.value, ast.Constant))
        ]
    if isinstance(node, ast.AST):
        fields = [field for field in ast.iter_fields(node) if field[1] or field[0] == "value"]
        return [type(node).__name__, *((name, outline(value)) for name, value in sorted(fields))]
    return node


@functools.cache
def fingerprints() -> dict[str, str]:
    trees: dict[str, object] = {}
    for name, source in sources().items():
        try:
            is_code = name.endswith(".py")
            trees[name] = ast.parse(source) if is_code else tomllib.loads(source.decode())
        except (SyntaxError, ValueError):  # nothing imports it, or we would not have got this far
            trees[name] = source
    for node in getattr(trees[GPT_FILE], "body", []):
        if getattr(node, "name", None) == "GPT":
            trees[LAST_LAYER] = [one for one in node.body if getattr(one, "name", "") == "forward"]
    return {
        name: hashlib.sha256(ascii(outline(tree)).encode()).hexdigest()[:16]
        for name, tree in trees.items()
    }


@functools.cache
def stock() -> dict[str, str]:
    return dict(row.split() for row in STOCK.read_text("utf-8").splitlines())


def is_edited(name: str) -> bool:
    return fingerprints().get(name) != stock().get(name)


def todays_edits(tuning: bool = False) -> Edits:
    """Day 6's files count only when tuning. A new file counts if an edited one could import it."""
    names = [name for name in sources() if tuning or "/instruct/" not in name]
    edits = {name: fingerprints()[name] for name in names if is_edited(name)}
    return edits if edits.keys() & stock() else {}


def of_the_model(edits: Edits) -> Edits:
    """The edits that change what weights compute, and not only how they are trained."""
    return {name: edits[name] for name in edits if name.startswith("storylm/model/")}


def short_names(edits: Edits) -> str:
    return ", ".join(Path(name).name for name in edits)


def code_name(edits: Edits) -> str:
    """The digits tell two edits of one file apart, as in `storylm runs`."""
    digits = " ".join(edit[:6] for edit in edits.values())
    return f"edited {short_names(edits)} {digits}" if edits else "stock code"


if __name__ == "__main__":
    rows = (f"{name} {fingerprint}\n" for name, fingerprint in fingerprints().items())
    STOCK.write_text("".join(rows), "utf-8", newline="\n")
