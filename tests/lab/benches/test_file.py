import pytest

import fourf

PLUGIN = """
from fourf.lab.benches.virtual import VirtualBench

def connect(settings, run, folder):
    bench = VirtualBench(run, settings.options["serial"])
    bench.settle = settings.settle
    return bench
"""


def test_another_package_adds_a_kind_of_bench(diffractive, tmp_path, monkeypatch):
    (tmp_path / "their_bench.py").write_text(PLUGIN)
    (record := tmp_path / "theirs-1.dist-info").mkdir()
    (record / "METADATA").write_text("Metadata-Version: 2.1\nName: theirs\nVersion: 1\n")
    (record / "entry_points.txt").write_text("[fourf.benches]\nrig = their_bench:connect\n")
    monkeypatch.syspath_prepend(tmp_path)
    (file := tmp_path / "bench.toml").write_text('kind="rig"\nsettle="2 ms"\noptions.serial=7')
    bench = fourf.open_bench(file, diffractive)
    assert (bench.seed, bench.settle, bench.file) == (7, 2e-3, file)
    file.write_text('kind = "rigg"')
    with pytest.raises(fourf.FourfError, match="did you mean 'rig'"):
        fourf.open_bench(file, diffractive)


def test_a_file_from_windows_keeps_its_findings(diffractive, aligned, tmp_path):
    (file := tmp_path / "bench.toml").write_text(
        aligned[0].read_text(), "utf-8-sig", newline="\r\n"
    )
    found, clean = (fourf.open_bench(each, diffractive).findings for each in (file, aligned[0]))
    assert found == clean
    assert found.frames == aligned[2].frames
