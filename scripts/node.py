#!/usr/bin/env python3
"""Every node's executable. The links in ``scripts/nodes`` point here, and a link's name picks the node."""

import importlib
import os
import signal
import sys

# The imports take a second or two. Ctrl-C meanwhile ends the node at once, with no traceback.
signal.signal(signal.SIGINT, signal.SIG_DFL)
# BLAS reads these as it loads. Its worker threads spin after each call, and take the loop's core.
os.environ.update(OPENBLAS_NUM_THREADS="1", OMP_NUM_THREADS="1", MKL_NUM_THREADS="1")

name = os.path.basename(sys.argv[0])
package = "robodyn_sim" if name in ("plant", "drives") else "robodyn_control"
try:
    from robodyn_msgs.msg import Samples  # noqa: F401
except ImportError:
    sys.exit(
        f"{name}: robodyn_msgs is not built or not sourced."
        " Build with: colcon build --base-paths src src/robodyn/robodyn_msgs"
    )
importlib.import_module(f"{package}.nodes.{name}").main()
