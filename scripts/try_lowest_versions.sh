#!/bin/sh
# Install the lowest version of each dependency that pyproject.toml allows, and try the product on
# them. Arguments replace the usual choice of the tests that need no extra.
set -eu
cd "$(dirname "$0")/.."
uv=$(command -v uv || echo .bootstrap/bin/uv)
venv="$PWD/build/lowest"

lowest() {
    "$uv" pip install --quiet --python "$venv" --resolution lowest-direct \
        --build-constraint pins.txt --editable . --requirements pyproject.toml "$@"
}

# A hang is a failure too: DuckDB 1.5.0 hung in most runs of compute.
within() {
    timeout "$@" || {
        echo "failed or ran out of time: timeout $*" >&2
        exit 1
    }
}

product() {
    within 60 "$venv/bin/tpuperf-gap" "$@" >/dev/null
}

"$uv" venv --quiet --clear --python 3.11 "$venv"
lowest
"$uv" pip freeze --quiet --python "$venv" --exclude-editable | xargs
product fixtures/attention_slow examples/attention.steps.json
for _ in 1 2 3 4 5 6; do
    product compute fixtures/synthetic_tpu
done
for format in html svg; do
    product fixtures/synthetic_tpu --format $format
done
"$uv" pip install --quiet --python "$venv" --constraint pins.txt pytest hypothesis jsonschema
[ $# -gt 0 ] || set -- tests/test_released_surface.py tests/store/test_formats.py \
    tests/store/test_store.py tests/cli/test_commands.py tests/report/test_render.py \
    tests/ingest/test_xplane_readers.py tests/exports/test_export_runs.py \
    tests/whole_profile/test_memory.py
within 900 "$venv/bin/pytest" -q "$@"

# The extras come last, since JAX raises the lowest numpy.
lowest --extra cluster --extra steps
product steps examples/attention.py:slow --args 'bf16[512,128]' 'bf16[128,512]' 'bf16[512,128]'
within 300 "$venv/bin/pytest" -q tests/distant/test_cluster.py tests/whole_profile/test_comm.py
echo "The lowest versions work."
