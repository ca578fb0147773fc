"""The examples of docs/python.md, as they are written."""

import re
from pathlib import Path

from conftest import ROOT


def test_the_examples_run_and_print_what_their_comments_say(capsys):
    page = (ROOT / "docs/python.md").read_text()
    script = "".join(re.findall(r"^```python\n(.*?)^```", page, re.MULTILINE | re.DOTALL))
    exec(compile(script, "docs/python.md", "exec"), {})  # noqa: S102
    assert capsys.readouterr().out.splitlines() == re.findall(r"print\(.*  # (.*)", script)
    assert Path("copy/notes.txt").read_text() == "hello, world\n"
