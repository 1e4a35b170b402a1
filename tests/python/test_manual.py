"""The manual's examples run, and its links lead somewhere. tests/package runs those in C++."""

import re
from pathlib import Path

import pellucid as pel
import pytest
from tracing import run_program

ROOT = Path(__file__).parents[2]
PAGES = [*sorted(ROOT.glob("*.md")), *sorted((ROOT / "docs").glob("*.md"))]
PROGRAMS = [
    pytest.param(source, id=f"{page.stem}-{number}")
    for page in PAGES
    for number, source in enumerate(re.findall(r"```python\n(.*?)```", page.read_text(), re.DOTALL))
]


@pytest.mark.parametrize("source", PROGRAMS)
def test_examples_run(tmp_path, source):
    if '"vulkan"' in source and not any(
        found.available and "vulkan" in found.name for found in pel.devices()
    ):
        pytest.skip("there is no Vulkan device")
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    assert "Traceback" not in run_program(tmp_path, source)[1]


def anchors_of(page):
    titles = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w\- ]", "", title.lower()).replace(" ", "-") for title in titles}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!http)([\w./-]*)#?([\w-]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists() and (not anchor or anchor in anchors_of(target)), f"{path}#{anchor}"


def test_the_readme_lists_every_page():
    readme = (ROOT / "README.md").read_text().partition("## Manual")[2]
    unlisted = [page.name for page in PAGES if f"]({page.relative_to(ROOT)})" not in readme]
    assert unlisted == ["README.md"]
