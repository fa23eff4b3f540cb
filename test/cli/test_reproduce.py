import json
import re
from dataclasses import replace
from html import unescape

import pytest
from matplotlib.image import imread

from robodyn_cli.main import main
from robodyn_sim.experiments.papers import report
from robodyn_sim.experiments.papers.records import Records, Settings
from robodyn_sim.parallel import Failure

LENGTH = 0.01
EXPERIMENTS = report.EXPERIMENTS


@pytest.fixture(scope="module")
def low_rate():
    """These tests are about the report and not its numbers, so a quarter of the cycles do."""
    full = Settings.scenario

    def scenario(*arguments):
        return replace(found := full(*arguments), parameters=found.parameters | {"rate": 250.0})

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Settings, "scenario", scenario)
        yield


@pytest.fixture(scope="module")
def written(tmp_path_factory, low_rate):
    """The folder that the command wrote, and the records in it."""
    folder, seen = tmp_path_factory.mktemp("report") / "new folder", []
    write = report.write_report
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(report, "write_report", lambda *given: seen.append(given[1]) or write(*given))
        assert main(["reproduce", "-o", str(folder), "--length", str(LENGTH), "--jobs", "1"]) == 0
    return folder, seen[0]


def numbers_in(folder):
    return json.loads((folder / "results.json").read_text())


def test_every_figure_is_drawn_and_shown(written):
    folder, _ = written
    shown = re.findall(r'<img src="([^"]+)"', (folder / "report.html").read_text(encoding="utf-8"))
    assert sorted(shown) == sorted(path.name for path in folder.glob("*.png"))
    assert len(shown) >= 12
    for name in shown:
        red, _, blue, _ = imread(folder / name).T
        assert (abs(red - blue) > 0.2).sum() > 100, f"{name} has no coloured data"


def test_the_page_says_what_it_is_and_gives_each_verdict(written):
    folder, result = written
    page, numbers = (folder / "report.html").read_text(encoding="utf-8"), numbers_in(folder)
    assert "Everything here is simulation" in page and "multiplied by 0.01" in page
    assert not any("failure" in each for each in numbers["experiments"].values())
    assert all(claim["measured"] in unescape(page) for claim in numbers["claims"].values())
    assert "Coulomb friction" in numbers["assumed"]["adaptive"]["plant.coulomb"]
    assert result["wn_plus"].step_us > 0 and "Step (µs)" in page


def test_claims_are_judged_on_the_papers_update_with_the_improved_law_beside_it(written):
    numbers = numbers_in(written[0])
    paper, improved = (numbers["experiments"][name] for name in ("wn_plus", "wn_plus_least_squares"))
    assert paper["error_mm"] != improved["error_mm"]
    assert numbers["assumed"]["adaptive"]["wn_plus.least_squares"].startswith("False")
    assert not any("least_squares" in claim["test"] for claim in numbers["claims"].values())
    assert f"{improved['error_mm']:.3g}" in numbers["claims"]["wn_plus_overtakes_nn"]["conditions"]


@pytest.mark.parametrize("name", ["wn_plus", "constant_inertia"])
def test_the_seed_alone_decides_the_numbers(written, name):
    before, (measure, _) = numbers_in(written[0])["experiments"][name], EXPERIMENTS[name]
    assert measure(Settings(0, LENGTH)).numbers == before
    assert measure(Settings(1, LENGTH)).numbers != before


def test_the_online_experiments_really_change_the_arm(written):
    friction, load = (written[1][f"{change}_frozen"].numbers for change in ("friction", "load"))
    assert friction["error_mm_before"] == pytest.approx(load["error_mm_before"], rel=0.01)
    assert friction["error_mm"] != pytest.approx(load["error_mm"], rel=0.01)


def test_failed_runs_lose_nothing_else_and_their_text_stays_text(written, tmp_path):
    folder, result = written
    kept = {
        name: result[name]
        for name in ("mba", "mba_minus", "mba_frictionless", "mba_minus_frictionless", "wn")
    }
    outcomes = dict.fromkeys(EXPERIMENTS, Failure("<script>x</script>")) | kept
    (tmp_path / "figure_07_tip_error.png").write_text("from an earlier report")
    report.write_report(Settings(0, LENGTH), Records(outcomes), tmp_path)
    page, claims = (tmp_path / "report.html").read_text(encoding="utf-8"), numbers_in(tmp_path)["claims"]
    assert "<script>" not in page and "&lt;script&gt;" in page
    assert claims["mba_minus_is_worse"] == numbers_in(folder)["claims"]["mba_minus_is_worse"]
    assert claims["mba_is_best"]["verdict"] == "not measured"
    assert (tmp_path / "figure_10_wn_nodes.png").exists()
    assert not (tmp_path / "figure_07_tip_error.png").exists()


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("-o file", "not a folder"),
        ("-o file/inside", "cannot write into"),
        ("-o out --seed -1", "--seed"),
        ("-o out --length nan", "--length"),
        ("-o out --jobs 0", "--jobs"),
    ],
)
def test_bad_input_is_refused_before_the_work(arguments, cause, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "file").write_text("mine")
    assert main(["reproduce", *arguments.split()]) == 1
    assert cause in capsys.readouterr().err
    assert [path.name for path in tmp_path.iterdir()] == ["file"]
