#!/usr/bin/env bash
# Set up the virtual environment and build both packages. The argument names pip extras.
#
#   ROS          system, jazzy, kilted or none. By default: a sourced ROS 2, else what the
#                workspace already has, else the Jazzy wheels where they run, else none.
#   WORKSPACE    the folder for .venv, build, install and log. By default the clone.
#   OVERRIDES    a requirements file that is installed last, whatever the other packages ask for.
#   PYTHON       the interpreter that makes the environment.
set -euo pipefail
cd "$(dirname "$0")/.."
mkdir -p "${WORKSPACE:=.}"
workspace=$(cd "$WORKSPACE" && pwd)
venv=$workspace/.venv
extras=${1:+[$1]}

fail() { echo "robodyn: $*" >&2; exit 1; }

# In a shell that activate.sh has set up, python3 is the workspace's own and ROS_DISTRO is ours.
python=${PYTHON:-$(type -ap python3 | grep -vxF "$venv/bin/python3" | head -n 1 || true)}
"$python" -c 'import sys; sys.exit(sys.version_info < (3, 10))' || fail "Python 3.10 or newer is needed"
built_for=$(cat "$venv/ros" 2>/dev/null || true)

if [ -z "${ROS:-}" ]; then
  if [ -n "${ROS_DISTRO:-}" ] && "$python" -c 'import rclpy' 2>/dev/null; then
    ROS=system
  elif [ -n "$built_for" ]; then
    ROS=$built_for
  elif [ "$(uname -sm)" = "Linux x86_64" ] && "$python" -c 'import sys; sys.exit(sys.version_info >= (3, 15))'; then
    ROS=jazzy
  else
    ROS=none
  fi
fi

requirements=()
case $ROS in
  jazzy | kilted) requirements=("requirements/$ROS.txt") ;;
  system) "$python" -c 'import rclpy' 2>/dev/null || fail "source your ROS 2 first, or give ROS=jazzy" ;;
  none) echo "No ROS 2 is sourced and no ROS 2 wheels are used: building the ROS-free parts only." ;;
  *) fail "ROS must be system, jazzy, kilted or none, not '$ROS'" ;;
esac
[ "$ROS" = none ] || type c++ >/dev/null 2>&1 \
  || fail "robodyn_msgs needs a compiler (apt install g++ python3-dev); ROS=none builds the rest"

identity="$ROS $workspace $("$python" -V)"
if [ "$(cat "$venv/identity" 2>/dev/null)" != "$identity" ]; then
  echo "Making $venv (ROS 2: $ROS)"
  rm -rf "$workspace"/{build,install}/{robodyn,robodyn_msgs}
  "$python" -m venv --clear "$venv" || fail "cannot make a virtual environment (apt install python3-venv)"
  touch "$venv/overrides.txt"
  if [ "$ROS" = system ]; then
    # See the packages that ROS 2 came with, and keep the NumPy that it was compiled against.
    "$python" -c 'import site; print("import site;", *(f"site.addsitedir({d!r});" for d in site.getsitepackages()))' \
      > "$("$venv/bin/python" -c 'import site; print(site.getsitepackages()[0])')/system_ros.pth"
    "$python" -c 'import numpy; print(f"numpy=={numpy.__version__}")' > "$venv/overrides.txt"
    ! grep -q '==1\.26\.' "$venv/overrides.txt" || cat requirements/oldest.txt >> "$venv/overrides.txt"
  fi
  echo "$ROS" > "$venv/ros"
  echo "$identity" > "$venv/identity"
fi

stamp=$venv/installed-$(cat setup.py requirements/*.txt ${OVERRIDES:+"$OVERRIDES"} | cksum | tr ' ' -)
if [ ! -e "$stamp$extras" ]; then
  echo "Installing Python packages. The first time, this takes a minute or two."
  [ "$ROS" != system ] || requirements=(requirements/colcon.txt)
  pip=("$venv/bin/python" -m pip --quiet --quiet --disable-pip-version-check)
  install=("${pip[@]}" install --prefer-binary)
  overrides=("$venv/overrides.txt" ${OVERRIDES:+"$OVERRIDES"})
  # Those of an earlier run conflict with the rest, and pip would search years back for versions that agree.
  for file in "${overrides[@]}"; do
    [ ! -s "$file" ] || "${pip[@]}" uninstall --yes --requirement "$file"
  done
  "${install[@]}" --editable ".$extras" ${requirements[@]+"${requirements[@]/#/--requirement=}"}
  # Pinocchio's wheels ask for NumPy 2, but also run on 1.26, as the Pinocchio of ROS does.
  for file in "${overrides[@]}"; do
    [ ! -s "$file" ] || "${install[@]}" --no-deps --requirement "$file"
  done
  case $ROS in jazzy | kilted) "$venv/bin/python" scripts/repair_wheels.py ;; esac
  touch "$stamp" "$stamp$extras"
fi
[ "$ROS" != none ] || exit 0

mkdir -p "$venv/source"
ln -sf "$PWD"/robodyn_{cli,control,sim} "$venv/source/"

built=$workspace/install/robodyn/built
sources=(config launch package.xml robodyn_* scripts setup.py)
[ ! -e "$built" ] || [ -n "$(find "${sources[@]}" -name __pycache__ -prune -o -type f -newer "$built" -print)" ] || exit 0

export WORKSPACE=$workspace
set +u
source scripts/activate.sh --before-build
PYTHONDONTWRITEBYTECODE= python -m colcon --log-base "$workspace/log" --log-level error build \
  --build-base "$workspace/build" --install-base "$workspace/install" \
  --event-handlers desktop_notification- \
  --cmake-args --no-warn-unused-cli -Wno-dev "-DPython3_EXECUTABLE=$venv/bin/python3"
python -m compileall -q robodyn_cli robodyn_control robodyn_sim
touch "$built"
