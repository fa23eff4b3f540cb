import errno
import io
import os
import signal
import subprocess
import sys
import zipfile

import numpy as np
import pytest

from robodyn_control import RobodynError
from robodyn_control.files import atomic_write, pack_arrays, read_yaml, unpack_arrays


def test_a_full_disk_keeps_the_old_file(tmp_path, monkeypatch):
    def full(_):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    (path := tmp_path / "state").write_text("old")
    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(RobodynError, match="No space left"), atomic_write(path) as file:
        file.write(b"new")
    assert path.read_text() == "old" and list(tmp_path.iterdir()) == [path]


def test_a_kill_during_a_save_keeps_the_old_file(tmp_path):
    (path := tmp_path / "state").write_text("old")
    script = f"""import os
from robodyn_control.files import atomic_write
with atomic_write({str(path)!r}) as file:
    file.write(b"new"); file.flush(); os.kill(os.getpid(), 9)"""
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
    assert subprocess.run([sys.executable, "-c", script], env=environment).returncode == -signal.SIGKILL
    assert path.read_text() == "old"


def test_a_pickle_is_never_run(tmp_path):
    class Trap:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    with pytest.raises(RobodynError, match="not a readable"):
        unpack_arrays(pack_arrays({"x": np.array([Trap()])}), "the file")
    assert not (tmp_path / "ran").exists()


def test_a_small_archive_of_a_huge_array_is_refused():
    np.savez_compressed(buffer := io.BytesIO(), x=np.zeros(65 << 20, np.uint8))
    with pytest.raises(RobodynError, match="limit of 64 MiB"):
        unpack_arrays(buffer.getvalue(), "the file")


def test_a_header_that_claims_terabytes_is_refused():
    with zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive, archive.open("x.npy", "w") as member:
        np.lib.format.write_array_header_1_0(
            member, {"descr": "<f8", "fortran_order": False, "shape": (10**12,)}
        )
    with pytest.raises(RobodynError, match="cut short"):
        unpack_arrays(buffer.getvalue(), "the file")


def test_a_save_clears_what_a_killed_one_left_but_not_a_running_one(tmp_path):
    killed, other = tmp_path / ".arm[1].npz.0badf00d.partial", tmp_path / ".arm1.npz.0badf00d.partial"
    killed.touch()
    other.touch()
    with atomic_write(tmp_path / "arm[1].npz") as slow:
        slow.write(b"slow")
        with atomic_write(tmp_path / "arm[1].npz") as quick:
            quick.write(b"quick")
    assert sorted(path.name for path in tmp_path.iterdir()) == [other.name, "arm[1].npz"]
    assert (tmp_path / "arm[1].npz").read_bytes() == b"slow"


@pytest.mark.parametrize("typed", ["2026-13-45", "2026-01-02", "010", "2:7", "1:30.5"])
def test_what_yaml_would_take_for_a_date_or_another_base_stays_as_typed(tmp_path, typed):
    (tmp_path / "a.yaml").write_text(f"wait: {typed}\nplain: [0, 10, -0.5]")
    assert read_yaml(tmp_path / "a.yaml") == {"wait": typed, "plain": [0, 10, -0.5]}


@pytest.mark.parametrize(
    "text",
    [
        "a: 1\nb: !!int x",
        "a: 1\nb: !!bool x",
        "a: 1\nb: 0x_",
        "a: 1\nb: !!timestamp x",
        "a: 1\nb: " + "9" * 5000,
        "a: 1\n[b]: 2",
        "time_unit: s\nTime-Unit: ms",
        "mba: {gain: 1}\nmba.gain: 2",
    ],
    ids=lambda text: text[:30],
)
def test_a_slip_in_yaml_is_refused_with_its_line(tmp_path, text):
    (tmp_path / "a.yaml").write_text(text)
    with pytest.raises(RobodynError, match=r"a\.yaml.*line 2"):
        read_yaml(tmp_path / "a.yaml")
