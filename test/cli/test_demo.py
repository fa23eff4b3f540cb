import re
import subprocess
import sys

from PIL import Image

WITHOUT_ROS = "import sys; sys.modules['rclpy'] = None; from robodyn_cli.main import main; sys.exit(main())"


def check(output, folder):
    errors = {law: float(mm) for law, mm in re.findall(r"^  (\w+) +([\d.]+) mm  ", output, re.MULTILINE)}
    assert list(errors) == ["pid", "mba", "nn", "wn_plus", "mlp", "composite"]
    assert all(0 < error < 30 for error in errors.values())
    with Image.open(folder / "error.png") as plot, Image.open(folder / "arm.gif") as animation:
        assert len(plot.convert("RGB").getcolors(1 << 24)) > 5
        assert animation.n_frames > 50
    sent, corrected = map(float, re.findall(r"([\d.]+) mm rms", output))
    assert corrected < sent / 5
    assert (folder / "circle.png").read_bytes().startswith(b"\x89PNG")


def test_the_laws_take_turns_over_dds(ros):
    process = ros.robodyn("demo", "--turn", "1", "-o", ros.folder)
    assert process.wait() == 0
    assert "over DDS" in process.output
    check(process.output, ros.folder)


def test_without_ros_the_demo_says_so_and_up_names_the_remedy(tmp_path):
    def robodyn(*arguments):
        return subprocess.run([sys.executable, "-c", WITHOUT_ROS, *arguments], capture_output=True, text=True)

    demo = robodyn("demo", "--turn", "1", "-o", tmp_path)
    assert "ROS-free" in demo.stdout
    check(demo.stdout, tmp_path)
    up = robodyn("up")
    assert (up.returncode, up.stderr.count("\n")) == (1, 1)
    assert "make build" in up.stderr
