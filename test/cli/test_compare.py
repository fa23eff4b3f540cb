import json
import math
from pathlib import Path

import pytest

from robodyn_cli.main import main
from robodyn_control.laws import LAWS
from robodyn_sim.scenario import Scenario
from robodyn_sim.simulation import simulate


@pytest.fixture
def compare(capsys):
    def run(*arguments, status=0):
        assert main(["compare", "--duration", "0.3", "--jobs", "1", *arguments]) == status
        return capsys.readouterr()

    return run


@pytest.fixture
def laws(compare):
    return lambda *arguments, **options: json.loads(compare("--json", *arguments, **options).out)["laws"]


def test_the_json_holds_each_laws_error_and_a_wavelet_laws_nodes(compare):
    pid, wavelet = (simulate(Scenario("scara", law, 0.3, {"slope": 12.0})) for law in ("pid", "wn_plus"))
    found = json.loads(compare("--laws", "PID, wn_plus", "--set", "slope=1.2e1", "--json").out)["laws"]
    assert [own["error_mm"] for own in found.values()] == [pid.error_mm, wavelet.error_mm]
    assert found["wn_plus"]["nodes"] == sum(wavelet.learnt["nodes_by_scale"]) and "nodes" not in found["pid"]
    assert found["pid"]["torque_nm"] == pytest.approx(math.sqrt((pid.torque**2).mean()))


def test_a_coarse_encoder_shows_as_chatter(laws):
    fine, coarse = laws(
        "--laws", "pd", "--duration", "6", "--set=rate=250", "--sweep=plant.encoder_counts=0,4096"
    )["pd"]["sweep"]
    assert coarse["chatter_nm"] > 3 * fine["chatter_nm"]


def test_no_run_is_made_twice_for_a_parameter_that_its_law_lacks(laws, tmp_path):
    found = laws("--laws", "pd,mba", "--sweep", "mba.friction=true,false", "-o", str(tmp_path))
    (pd, same), (mba, other) = ([row["error_mm"] for row in found[law]["sweep"]] for law in found)
    assert pd == same and mba != other and len(list(tmp_path.iterdir())) == 3


@pytest.mark.parametrize("law", LAWS)
def test_a_law_is_deaf_to_the_parameters_that_it_does_not_declare(law):
    """Else a sweep would skip runs that differ."""
    own = {each.name for each in LAWS[law].parameters}
    others = [each for kind in LAWS.values() for each in kind.parameters if each.name not in own]
    changed = {each.name: 0.9 * each.default for each in others if isinstance(each.default, float)}
    changed |= {each.name: not each.default for each in others if isinstance(each.default, bool)}
    given = {"rate": 250, "composite.wavelets": True}
    usual, other = (simulate(Scenario("scara", law, 0.2, given | more)) for more in ({}, changed))
    assert (usual.torque == other.torque).all()


def test_seeds_differ_and_give_a_mean_and_a_spread(laws):
    summary = laws("--laws", "pd", "--seeds", "2")["pd"]
    a, b = (run["error_mm"] for run in summary["seeds"])
    assert a == laws("--laws", "pd")["pd"]["error_mm"]
    assert b == laws("--laws", "pd", "--seeds", "1,")["pd"]["error_mm"]
    assert abs(a - b) > 0.001 * a
    assert summary["error_mm"] == pytest.approx((a + b) / 2)
    assert summary["error_mm_std"] == pytest.approx(abs(a - b) / math.sqrt(2))
    assert (summary["error_mm_min"], summary["error_mm_max"]) == (min(a, b), max(a, b))


def test_a_seed_leaves_what_was_set(laws):
    fixed = [
        "--set=plant.payload_mass=1",
        "--set=plant.viscous=1",
        "--set=plant.coulomb=1",
        "--laws=pd",
        "--seeds=2",
    ]
    assert laws(*fixed)["pd"]["error_mm_std"] == 0
    assert laws(*fixed, "--set=plant.jitter_cycles=2")["pd"]["error_mm_std"] > 0


@pytest.mark.parametrize("values", ["[70,8],[35, 4]", "70,8;35,4", "(70 8) (35 4)"])
def test_a_sweep_is_a_grid(laws, values):
    rows = laws("--laws", "pd", "--sweep", f"damping={values}", "--sweep", "slope=10,5")["pd"]["sweep"]
    grid = [{"damping": damping, "slope": slope} for damping in ([70, 8], [35, 4]) for slope in (10, 5)]
    assert [row["parameters"] for row in rows] == grid
    assert rows[0]["error_mm"] < min(rows[1]["error_mm"], rows[2]["error_mm"]) < rows[3]["error_mm"]


def test_a_diverging_run_is_named_and_loses_no_other(laws, compare):
    arguments = ("--laws", "pid", "--duration", "1", "--sweep", "limits.tracking_error=0.001,1")
    summary = laws(*arguments)["pid"]
    stopped, finished = summary["sweep"]
    assert stopped["error_mm"] is None and stopped["diverged"].startswith("diverged at")
    assert summary["error_mm"] == finished["error_mm"] < 15
    assert (summary["runs"], summary["diverged_runs"], summary["failed_runs"]) == (2, 1, 0)
    *_, stopped_line, finished_line = compare(*arguments).out.splitlines()
    assert "diverged" in stopped_line and f"{finished['error_mm']:.3g}" in finished_line


def test_a_run_whose_gains_were_lowered_is_marked_unless_that_is_forbidden(laws, compare):
    arguments = ("--laws", "mba", "--duration", "0.6", "--sweep", "bandwidth=20,320")
    calm, lowered = laws(*arguments)["mba"]["sweep"]
    assert "backed_off" not in calm and lowered["backed_off"].keys() == {"bandwidth", "damping", "slope"}
    assert ["backed off" in line for line in compare(*arguments).out.splitlines()[-2:]] == [False, True]
    forbidden = laws(*arguments, "--set", "backoff=false")["mba"]["sweep"][1]
    assert "backed_off" not in forbidden


def test_a_law_that_cannot_start_loses_no_other(laws):
    result = laws("--laws", "feedforward,pd", "--set", "feedforward.model=missing.npz", status=1)
    assert "missing.npz" in result["feedforward"]["failed"]
    assert result["pd"]["error_mm"] > 0


def test_a_robot_file_is_found_from_the_working_folder(laws, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("mine.yaml").write_text("urdf: axis\n")
    assert laws("--robot", "mine.yaml", "--laws", "pd")["pd"]["error_mm"] > 0


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("--laws=mbaa", "one of pd"),
        ("--laws=pd,PD", "given twice"),
        ("--laws=,", "has 0"),
        ("--set=law=pd", "--laws"),
        ("--set=slop=1", "did you mean slope"),
        ("--sweep=slope", "NAME=VALUE,VALUE"),
        ("--sweep=slope=10,-1", "slope must be between"),
        ("--sweep=slope=10,1e1", "given twice"),
        ("--sweep=slope=1,2 --set=slope=3", "both set and swept"),
        ("--seeds=many", "a count"),
        ("--seeds=0", "has 0"),
        ("--seeds=9999999999", "1 to 10000 runs"),
        ("--seeds=1,9999999999", "a seed must be"),
        ("--laws=pd --duration=nan", "duration"),
        ("--robot=nothing.urdf", "nothing.urdf"),
    ],
)
def test_bad_input_gets_one_line_and_no_json(compare, arguments, cause):
    output = compare("--json", *arguments.split(), status=1)
    assert not output.out
    assert cause in output.err and output.err.count("\n") == 1
