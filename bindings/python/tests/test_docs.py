"""Runs the Python examples of the README and the manual. Go's tests take the others."""

import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[3]
PAGES = [page for page in (*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")) if "```python" in page.read_text()]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_examples(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    names = {}
    for language, text in re.findall(r"(?ms)^```(\w*)\n(.*?)^```", page.read_text()):
        if language == "tile" and (named := re.match(r"// (\S+\.tile)", text)):
            with open(named[1], "a") as file:
                file.write(text)
        elif language == "python":
            exec(compile(text, page.name, "exec"), names)  # noqa: S102
