import base64
import io

import numpy as np
import pytest
from matplotlib.figure import Figure
from PIL import Image

from fourf.exceptions import FourfError
from fourf.reporting.html_writer import checked_page_path, write_page
from fourf.reporting.page_elements import Chart, Listing, Note, PageTable, Section

HTML = '"><script>alert(1)</script>{{ 7 * 7 }}'


def chart(name, png=b"png"):
    return Chart(name, HTML, HTML, 3, lambda: {"png": png}, b"csv")


def write(path, *charts):
    return write_page(path, "title", "lead", [Section("section", charts)])


def names(folder):
    return sorted(path.name for path in folder.iterdir() if not path.name.startswith("."))


def test_html_stays_text_in_every_place_and_no_name_leaves_the_folder(tmp_path):
    blocks = [chart("../a"), PageTable(HTML, HTML, [HTML], [[HTML, HTML]]), Note(HTML), HTML]
    sections = [Section(HTML, [*blocks, Listing(HTML, HTML)], prefix="../../b")]
    text = write_page(tmp_path / "page.html", HTML, HTML, sections).read_text()
    assert "<script" not in text
    assert text.count("&#34;&gt;&lt;script&gt;alert(1)&lt;/script&gt;{{ 7 * 7 }}") == 17
    assert names(tmp_path / "page-figures") == ["b-a.csv", "b-a.png"]


def test_a_page_replaces_its_own_earlier_files_and_no_others(tmp_path):
    page, folder = tmp_path / "new" / "page.html", tmp_path / "new" / "page-figures"
    write(page, chart("old"))
    (folder / "mine.png").write_text("mine")
    write(page, chart("new"))
    assert names(folder) == ["mine.png", "new.csv", "new.png"]
    with pytest.raises(FourfError, match=r"mine\.png is not from an earlier page"):
        write(page, chart("mine"))
    assert names(folder) == ["mine.png", "new.csv", "new.png"]
    assert (folder / "mine.png").read_text() == "mine"


@pytest.mark.parametrize(
    ("path", "message"),
    [
        ("page.pdf", r"end its name in \.html"),
        ("thesis.html", "is no page of fourf's"),
        ("thesis.html/page.html", "is no writable folder"),
        ("paper.html", "paper-figures holds other files"),
    ],
)
def test_a_path_that_cannot_be_used_is_refused_at_once(tmp_path, path, message):
    (tmp_path / "thesis.html").write_text("<p>years of work")
    (tmp_path / "paper-figures" / "drafts").mkdir(parents=True)
    with pytest.raises(FourfError, match=message):
        checked_page_path(tmp_path / path)


def test_speckle_is_smaller_in_the_page_and_whole_in_its_file(tmp_path):
    figure, speckle = (
        Figure((12, 12)),
        np.random.default_rng(0).integers(0, 256, (600, 600, 3), "u1"),
    )
    figure.figimage(speckle)
    text = write(tmp_path / "page.html", Chart.of(figure, "speckle", "", "", [], [])).read_text()
    embedded = base64.b64decode(text.split("data:image/jpeg;base64,")[1].split('"')[0])
    folder = tmp_path / "page-figures"
    assert names(folder) == ["speckle.csv", "speckle.pdf", "speckle.png"]
    assert len(embedded) < (folder / "speckle.png").stat().st_size / 2
    assert Image.open(io.BytesIO(embedded)).size == (600, 600)
    with Image.open(folder / "speckle.png") as saved:
        assert np.array_equal(saved, speckle)
        assert saved.info["dpi"] == pytest.approx((50, 50), abs=0.02)
