#!/bin/sh
# Write pins.txt again, for every platform and Python. Pass --upgrade to move to newer versions.
# The `jax` extra is left out, since some registries refuse libtpu; the pinned jax fixes its version.
set -eu
cd "$(dirname "$0")/.."
uv=$(command -v uv || echo .bootstrap/bin/uv)
echo "--editable ." | "$uv" pip compile - --quiet --universal --python-version 3.11 \
    --group test --group check --group build \
    --no-emit-package tpuperf-gap --no-annotate --custom-compile-command scripts/update_pins.sh \
    --output-file pins.txt "$@"
