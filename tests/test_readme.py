"""The README's code runs as printed."""

import re
import shlex
import subprocess
import sys
from pathlib import Path

import psycopg
import pytest

from cfdb import embedded

ROOT = Path(__file__).parents[1]


def blocks(language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / "README.md").read_text(), re.DOTALL)


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    rows = "user,item,rating ada,brazil,4 bob,brazil,5 bob,dune,5 bob,heat,4 cy,alien,3 cy,heat,5"
    (tmp_path / "ratings.csv").write_text("\n".join(rows.split()))
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("CFDB_URL", raising=False)
    yield
    embedded.stop(".cfdb")


def test_python_then_sql(capsys):
    (python,), (statements,) = blocks("python"), blocks("sql")
    scope = {}
    exec(python, scope)
    scope["rec"].close()
    listed, predicted = capsys.readouterr().out.splitlines()
    assert listed.startswith("[Recommendation(item_id='heat'") and 3 <= float(predicted) <= 5
    with psycopg.connect(embedded.start(".cfdb"), autocommit=True) as connection:
        *_, cursor = map(connection.execute, statements.strip().splitlines())
        rows = cursor.fetchall()
    assert [item for item, _ in rows] == ["heat"]


def test_commands():
    lines = [line for block in blocks("sh") for line in block.splitlines() if line[:5] == "cfdb "]
    *_, printed = (
        subprocess.check_output([sys.executable, "-m", *shlex.split(line, True)], text=True)
        for line in lines
    )
    assert "dune" in printed and "brazil" not in printed


def test_links_lead_somewhere():
    for page in [ROOT / "README.md", *ROOT.glob("docs/*.md")]:
        for target in re.findall(r"\]\((?!http)([^)#]+)", page.read_text()):
            assert (page.parent / target).exists(), f"{page.name} links to {target}"
