#!/usr/bin/env bash
# Gradescope runs this once, to build the image. Put railgym's wheel into the same zip.
set -euo pipefail
root=${AUTOGRADER:-/autograder}

# The default image has Python 3.10, which is too old, so uv fetches a newer one.
apt-get update
apt-get install -y python3-pip
python3 -m pip install --target "$root/uv" uv
"$root/uv/bin/uv" venv --seed --python 3.12 "$root/venv"
python=$root/venv/bin/python

# Install railgym and all that it needs, apart from torch and the libraries of training.
"$python" -m pip install --no-deps "$root"/source/railgym-*.whl
"$python" -c 'from importlib.metadata import requires; print(*requires("railgym"), sep="\n")' |
    grep -Ev 'extra ==|^(torch|tensorboard|stable.baselines3|sb3.contrib)' >"$root/requirements.txt"
"$python" -m pip install --prefer-binary -r "$root/requirements.txt"

# If students may import torch, add its CPU build, and give the autograder and --memory-gb more memory.
# "$python" -m pip install torch --index-url https://download.pytorch.org/whl/cpu
