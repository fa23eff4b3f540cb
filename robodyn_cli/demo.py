"""Let six laws take turns on a simulated SCARA, correct a position servo, and draw both."""

import argparse
from pathlib import Path

from robodyn_cli import options


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "-o", "--output", type=Path, default=Path("demo"), metavar="DIR", help="(default: demo)"
    )
    parser.add_argument(
        "--turn",
        type=float,
        default=10.0,
        metavar="S",
        help="seconds for each law (default: 10, one period of the path)",
    )


def run(arguments: argparse.Namespace) -> None:
    from robodyn_control.errors import ParameterError
    from robodyn_sim.demo import turns as demo
    from robodyn_sim.demo.circle import run_circles, save_circles
    from robodyn_sim.demo.pictures import save_animation, save_plot
    from robodyn_sim.graph import missing_ros
    from robodyn_sim.simulation import SCORED_SECONDS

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
        turns = take_turns(turn, bar.update)

    print(f"\nMean tip error over the last {min(SCORED_SECONDS, turn):g} s of each turn:")
    for law in demo.LAWS:
        ratio = f"   {100 * turns.score(law) / turns.score('pid'):4.1f}% of the baseline's"
        print(
            f"  {law:9} {turns.score(law):6.3f} mm{'   the baseline' if law == 'pid' else ratio}", flush=True
        )
    save_plot(turns, plot)
    save_animation(turns, animation)
    seconds = min(10 + turn, 45)
    print(
        f"\nAn arm that takes only positions learns its servos for {seconds:g} s, and draws a new circle:",
        flush=True,
    )
    circles = run_circles(seconds)
    sent, corrected = circles
    print(
        f"  as sent    {1e3 * sent.error():5.1f} mm rms, or {1e3 * sent.shifted_error():.1f} without its lag"
    )
    print(f"  corrected  {1e3 * corrected.error():5.1f} mm rms")
    save_circles(circles, circle)
    print(f"\nwrote {plot}, {animation} and {circle}")
