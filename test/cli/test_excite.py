import pytest

from robodyn_cli.main import main


def test_the_preview_shows_the_box_and_warns_of_collisions(tmp_path, capsys):
    box = ["--start", "-0.2,0.5", "--lower", "-0.5,-0.25", "--upper", "0.25,1"]
    assert main(["excite", *box, "--duration", "12", "-o", str(tmp_path / "path.png")]) == 0
    text = capsys.readouterr().out
    assert "Collisions are not checked" in text and "trajectory.lower: [-0.5, -0.25]" in text
    row = next(line for line in text.splitlines() if line.startswith("joint1")).split()
    assert [*map(float, row[1:4])] == pytest.approx([-0.2, -0.5, 0.25], abs=0.01)
    assert (tmp_path / "path.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["--kind", "cosine"], "fourier or random"),
        (["--start", "1,2,3"], "--start must be one number, or 2"),
        (["--start", "4,0"], "past the position limits for joint1"),
        (["--lower", "0.5"], "outside trajectory.lower"),
        (["--set", "trajectory.sped=1"], "did you mean trajectory.speed"),
        (["--kind", "random", "-o", "path.csv"], "ends in .png"),
    ],
)
def test_a_bad_request_gets_one_line_and_no_file(tmp_path, monkeypatch, capsys, arguments, cause):
    monkeypatch.chdir(tmp_path)
    assert main(["excite", *arguments]) == 1
    assert cause in capsys.readouterr().err and not any(tmp_path.iterdir())
