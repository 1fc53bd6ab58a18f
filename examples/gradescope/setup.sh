#!/usr/bin/env bash
# Gradescope runs this once. Put railgym's wheel into the same zip, and choose a base image with Python 3.11 or newer.
set -e
python3 -m venv /autograder/venv
/autograder/venv/bin/pip install /autograder/source/railgym-*.whl
