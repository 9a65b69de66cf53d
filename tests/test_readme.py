"""The README's code runs as printed, and the manual's links and settings are complete."""

import re
import shlex
from pathlib import Path

import psycopg
import pytest

from cfdb import embedded
from cfdb.schema.settings import SETTINGS

ROOT = Path(__file__).parents[1]


def blocks(language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / "README.md").read_text(), re.DOTALL)


FILES = {
    "products.csv": "id,title,tags brazil,Brazil,satire dune,Dune,scifi heat,Heat,crime",
    "ratings.csv": "user,item,rating ada,brazil,4 bob,brazil,5 bob,dune,5 bob,heat,4 cy,alien,3 cy,heat,5",
    "events.csv": "user,item,event,time ada,brazil,purchase,2024-01-01 bob,brazil,purchase,2024-01-02 "
    "bob,dune,purchase,2024-01-03 bob,heat,view,2024-01-04 cy,alien,view,2024-01-05",
}


@pytest.fixture
def project(tmp_path, command):
    for name, rows in FILES.items():
        (tmp_path / name).write_text("\n".join(rows.split()))
    yield
    embedded.stop(".cfdb")


@pytest.mark.parametrize("lacking", ["ratings.csv", "events.csv"])
def test_the_first_screen(project, command, capsys, lacking):
    (shell,), (python,), (statements,) = map(blocks, ("sh", "python", "sql"))
    for line in shell.splitlines():
        if line.startswith("cfdb ") and lacking not in line:
            status, printed, errors = command(*shlex.split(line, comments=True)[1:])
            assert status == 0, errors
    assert "Dune" in printed and "brazil" not in printed

    scope = {}
    exec(python, scope)
    scope["rec"].close()
    listed, predicted = capsys.readouterr().out.splitlines()
    assert listed.startswith("[Recommendation(item_id='heat'") and 3 <= float(predicted) <= 5
    with psycopg.connect(embedded.start(".cfdb"), autocommit=True) as connection:
        *_, cursor = map(connection.execute, statements.strip().splitlines())
        assert [item for item, _ in cursor] == ["heat"]


def test_links_lead_somewhere():
    for page in [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")]:
        for name, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
            target = page.parent / name if name else page
            assert target.exists(), f"{page.name} links to {name}"
            if anchor:
                headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
                anchors = [
                    re.sub(r"[^\w -]", "", each).lower().replace(" ", "-") for each in headings
                ]
                assert anchor in anchors, f"{page.name} links to {name}#{anchor}"


def test_each_setting_says_what_it_is_for(command):
    page, described = (ROOT / "docs/settings.md").read_text(), command("configure", "--help")[1]
    for setting in SETTINGS:
        assert f"| `{setting.name}` |" in page
        assert re.search(f"{setting.name} +{setting.meaning}\n", described)
