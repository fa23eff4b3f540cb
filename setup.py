"""The ament_python package ``robodyn``. Under pip it gives the same library and command, with no ROS."""

from glob import glob

from setuptools import find_packages, setup

PACKAGES = find_packages(include=["robodyn_cli*", "robodyn_control*", "robodyn_sim*"])
DASK = ["dask[distributed]"]
ONNX = ["onnx"]
TEST = [
    "hypothesis",
    "mujoco",
    "mypy",
    "onnxruntime",
    "psutil",
    "pytest",
    "pytest-xdist>=3.8",
    "ruff",
    "scikit-learn",
    "sympy",
]

setup(
    name="robodyn",
    version="0.2.0",
    description="Adaptive and learning torque control for robot arms whose dynamics are unknown or changing",
    license="Apache-2.0",
    python_requires=">=3.10",
    packages=PACKAGES,
    package_data={"": ["py.typed", "*.html", "bundled/*", "pretrained/*", "*.npz", "*.yaml"]},
    data_files=[
        ("share/ament_index/resource_index/packages", ["resource/robodyn"]),
        ("share/robodyn", ["package.xml"]),
        ("share/robodyn/launch", glob("launch/*.py")),
        *((f"share/robodyn/{folder}", glob(f"{folder}*.*")) for folder in glob("config/**/", recursive=True)),
        ("lib/robodyn", glob("scripts/nodes/*")),
    ],
    install_requires=[
        "cloudpickle>=2",
        "matplotlib>=3.6",
        "numpy>=1.26",
        "pandas>=2.1",
        "pin>=3.3",
        "pyarrow>=14",
        "pyyaml",
        "rosbags>=0.11",
        "scipy>=1.11",
        "tqdm",
        "xacro",
    ],
    extras_require={
        "dask": DASK,
        "mujoco": ["mujoco>=3.3.4"],
        "onnx": ONNX,
        "test": [*DASK, *ONNX, *TEST, "types-pyyaml"],
    },
    entry_points={"console_scripts": ["robodyn = robodyn_cli.main:main"]},
)
