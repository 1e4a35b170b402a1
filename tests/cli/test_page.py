"""`check --html`, as headless Chromium reads it."""

import shutil
import subprocess
from collections import Counter
from html.parser import HTMLParser

import numpy as np
import pytest
from driver import floats, make_model, node
from samples import ATTENTION, CASES, words_for


class Document(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.classes, self.attributes, self.text = Counter(), Counter(), [], ""
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags[tag] += 1
        self.classes[dict(attributes).get("class")] += 1
        self.attributes += attributes

    def handle_data(self, data):
        self.text += data


def in_chromium(cli):
    """The document after it has loaded, and after any script in it has run."""
    chromium = shutil.which("chromium")
    if chromium is None:
        pytest.skip("Chromium is not installed")
    flags = [
        "--headless",
        "--no-sandbox",
        "--disable-gpu",
        "--disable-background-networking",
        "--no-first-run",
    ]
    flags += [
        "--host-resolver-rules=MAP * ~NOTFOUND",
        f"--user-data-dir={cli.folder / 'profile'}",
        "--dump-dom",
    ]
    address = (cli.folder / "page.html").as_uri()
    return Document(
        subprocess.run(
            [chromium, *flags, address], capture_output=True, text=True, timeout=120, check=True
        ).stdout
    )


def test_the_page_has_every_section_and_fetches_nothing(cli):
    cli("check", *ATTENTION, "--html", "page.html", status=1)
    page = in_chromium(cli)
    for words in (
        "Fault: MatMul overflowed float16",
        "102400",
        "Softmax [2, 0] = nan",
        "8 NaN, 0 Inf",
        "65504",
    ):
        assert words in page.text
    assert all(page.classes[figure] for figure in ("graph", "elements", "ranges", "memory", "code", "cause"))
    assert all(value.startswith("#") for name, value in page.attributes if name in ("src", "href"))


def test_names_stay_text(cli):
    name = "</title></svg></pre><script>document.body.remove()</script><img src=x>\"'&amp;"
    inputs = {"x": floats(1, -1)}
    root = node("Sqrt", "x", name=name)
    root.output[0] = name
    model = make_model([root], inputs)
    model.graph.output[0].name = name
    cli.check(model, inputs, "--html", "page.html", status=1)
    page = in_chromium(cli)
    assert name in page.text and not page.tags["script"] and not page.tags["img"]


def test_five_thousand_nodes_make_a_modest_page(cli):
    kinds = ["Tanh", "Softmax", "Neg", "Transpose"]
    nodes = [node(kinds[k % 4], f"v{k}", f"v{k + 1}") for k in range(5000)] + [
        node("Log", "v5000", name="last")
    ]
    inputs = {"v0": np.ones((2, 2), "f4")}
    cli.check(make_model(nodes, inputs), inputs, "--html", "page.html", status=1)
    page = in_chromium(cli)
    assert page.tags["circle"] == 5001 and sum(page.tags.values()) < 25_000


@pytest.mark.parametrize("name", ["position-past-table", "nan-in-weights", "healthy-where-log"])
def test_other_verdicts_have_pages(cli, name):
    case = next(case for case in CASES if case.name == name)
    report = cli.json("check", *words_for(case), "--html", "page.html", status=int("healthy" not in name))
    page = Document((cli.folder / "page.html").read_text())
    assert report["verdict"].capitalize() in page.text and page.classes["graph"]


def test_a_path_that_cannot_be_written_is_refused_first(cli):
    done = cli("check", *ATTENTION, "--html", "missing/page.html", status=2)
    assert "missing/page.html" in done.stderr and not done.stdout
