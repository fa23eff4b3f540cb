"""Let six laws take turns on a simulated SCARA, correct a position servo, and draw both."""

import argparse
from pathlib import Path

from robodyn_cli import options
from robodyn_control.errors import ParameterError
from robodyn_sim.demo import turns as demo
from robodyn_sim.demo.circle import run_circle, save_circles
from robodyn_sim.graph import missing_ros
from robodyn_sim.simulation import SCORED_SECONDS


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("-o", "--output", type=Path, default="demo", metavar="DIR", help="(default: demo)")
    about = "seconds for each law (default: 10, one period of the path)"
    parser.add_argument("--turn", type=float, default=10.0, metavar="S", help=about)


def run(arguments: argparse.Namespace) -> None:
    turn = arguments.turn
    if not 1 <= turn <= 600:
        raise ParameterError(f"--turn must be between 1 and 600 s, not {turn:g}")
    plot, animation, circle = (arguments.output / name for name in ("error.png", "arm.gif", "circle.png"))
    for path in (plot, animation, circle):
        options.require_writable(path)
    print(f"A SCARA carries an unknown payload. Each law drives it for {turn:g} s at {demo.RATE:g} Hz.")
    if reason := missing_ros():
        print(f"{reason}.\nRunning the ROS-free comparison instead.", flush=True)
    else:
        print("Plant, controller, trajectory and trainer run as four ROS 2 processes over DDS.", flush=True)
    take_turns = demo.take_turns_without_ros if reason else demo.take_turns_over_ros
    with options.progress_bar(len(demo.LAWS) * turn, "moving") as bar:
        moved = take_turns(turn, bar.update)
    turns = demo.split_turns(moved, turn)

    print(f"\nMean tip error over the last {min(SCORED_SECONDS, turn):g} s of each turn:")
    for each in turns:
        ratio = f"{100 * each.error_mm / turns[0].error_mm:4.1f}% of the baseline's"
        print(f"  {each.label:9} {each.error_mm:6.3f} mm   {'the baseline' if each is turns[0] else ratio}")
    demo.save_turns(moved.robot, turns, plot, animation)
    seconds = min(10 + turn, 45)
    print(f"\nAn arm that takes only positions learns its servos for {seconds:g} s, and draws a new circle:")
    sent, corrected = run_circle(0), run_circle(seconds)
    print(f"  as sent    {sent.error_mm:5.1f} mm rms\n  corrected  {corrected.error_mm:5.1f} mm rms")
    save_circles(sent, corrected, circle)
    print(f"\nwrote {plot}, {animation} and {circle}")
