"""The manual is current: its links lead somewhere, its commands parse, and its code runs."""

import argparse
import importlib
import re
import runpy
import shlex
from pathlib import Path

import numpy as np
import pytest

from robodyn_cli.main import COMMANDS
from robodyn_control import load_robot
from robodyn_control.models import Rigid, save_model
from robodyn_control.trajectories import plan_task
from robodyn_sim.scenario import launch_parameters

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
FENCED = re.compile(r"^```(\w*)\n(.*?)^```", re.DOTALL | re.MULTILINE)
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


def read(path):
    return path.read_text(encoding="utf-8")


def blocks(page, language):
    return [code for kind, code in FENCED.findall(read(page)) if kind == language]


def anchors(page):
    """As GitHub derives them from the headings."""
    headings = re.findall(r"^#+ (.*)", FENCED.sub("", read(page)), re.MULTILINE)
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


def leads_somewhere(link, page):
    name, _, anchor = link.partition("#")
    target = page.parent / name if name else page
    return target.exists() and (not anchor or anchor in anchors(target))


def test_the_readme_lists_the_ten_pages():
    assert len(PAGES[1:]) <= 10
    assert all(f"](docs/{page.name})" in read(PAGES[0]) for page in PAGES[1:])


@each_page
def test_links_and_paths_lead_somewhere(page):
    links = re.findall(r"\]\((?!https?:)([^)\s]+)\)", FENCED.sub("", read(page)))
    assert [link for link in links if not leads_somewhere(link, page)] == []
    folders = "benchmarks|config|examples|requirements|robodyn_c\\w+|robodyn_sim|scripts|test"
    paths = re.findall(rf"(?<![\w/])(?:{folders})/[\w/.]*[\w/]", read(page))
    assert [path for path in paths if not (ROOT / path).exists()] == []


def test_the_pages_that_the_source_names_exist():
    folders = ("benchmarks", "config", "examples", "launch", "robodyn_*", "scripts", "test")
    files = [
        file
        for folder in folders
        for file in ROOT.glob(f"{folder}/**/*")
        if file.suffix in (".py", ".yaml", ".xml", ".sh", ".msg")
    ]
    named = {(f.name, link) for f in files for link in re.findall(r"docs/[\w-]+\.md(?:#[\w-]+)?", read(f))}
    assert named and [pair for pair in named if not leads_somewhere(pair[1], PAGES[0])] == []


def test_every_command_line_parses_and_sets_known_parameters():
    code = "\n".join(block for page in PAGES for block in blocks(page, "sh") + blocks(page, "bash"))
    lines = re.findall(r"^robodyn (.*)", code.replace("\\\n", ""), re.MULTILINE)
    assert len(lines) > 10
    for line in lines:
        name, *words = shlex.split(line, comments=True)
        assert name in COMMANDS, line
        parser = argparse.ArgumentParser(prog=line)
        importlib.import_module(f"robodyn_cli.{name}").add_arguments(parser)
        given = vars(parser.parse_args(words))
        names = {entry.partition("=")[0] for entry in given.get("set", []) + given.get("sweep", [])}
        assert names <= {parameter.name for parameter in launch_parameters()}, line


@each_page
def test_every_python_block_runs(page, tmp_path, monkeypatch, capsys, own_laws):
    """In a folder with the files that the pages name. A block that prints a tip error must track."""
    monkeypatch.chdir(tmp_path)
    robot, swing = load_robot("axis"), np.linspace(0, 4, 400)
    save_model(Rigid.from_robot(robot), "arm.npz")
    header = f"time,{robot.joint_names[0]}/position,{robot.joint_names[0]}/effort"
    np.savetxt("run.csv", np.c_[swing, 30 * np.sin(swing), np.cos(swing)], delimiter=",", header=header)
    for code in blocks(page, "python"):
        exec(compile(code, page.name, "exec"), {"__name__": "__main__"})
        assert all(float(mm) < 0.5 for mm in re.findall(r"tip error.* ([\d.]+) mm", capsys.readouterr().out))


def test_the_reference_is_current():
    script = runpy.run_path(ROOT / "scripts/reference.py")
    current = script["page"]() == read(script["PAGE"])
    assert current, "run 'make docs'"


def test_a_recorded_table_replaces_only_its_own_rows(tmp_path, monkeypatch, capsys):
    record = runpy.run_path(ROOT / "benchmarks/results.py")["record"]
    page = tmp_path / "results.md"
    table = "<!-- table: t -->\n| Law | mm |\n|---|---|\n| pd | {} |\n| pid | 2 |\n<!-- end -->\nText\n"
    page.write_text(table.format(1))
    monkeypatch.setitem(record.__globals__, "PAGE", page)
    monkeypatch.delenv("ROBODYN_RECORD", raising=False)
    record("t", ("Law", "mm"), [("pd", 1234.5)])
    assert "| pd | 1230 |" in capsys.readouterr().out and read(page) == table.format(1)
    monkeypatch.setenv("ROBODYN_RECORD", "1")
    record("t", ("Law", "mm"), [("pd", 0.12345)])
    assert read(page) == table.format(0.123)
    with pytest.raises(SystemExit, match="no block"):
        record("other", ("Law",), [])


def test_the_tasks_in_the_pages_can_be_run(tmp_path):
    tasks = [block for page in PAGES for block in blocks(page, "yaml") if "steps:" in block]
    assert len(tasks) >= 2
    (tmp_path / "weld.csv").write_text("x,y,z\n700,-200,600\n700,0,650\n700,200,600\n")
    for text in tasks:
        (tmp_path / "job.yaml").write_text(text)
        assert plan_task(load_robot("arm6"), {"trajectory.task": tmp_path / "job.yaml"}).duration > 1
