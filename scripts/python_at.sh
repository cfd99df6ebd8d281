#!/bin/sh
# Run Python with an earlier commit of tpuperf-gap installed. Its environment is kept under build/.
#   scripts/python_at.sh 4106610 scripts/record_results.py build/released
set -eu
root=$(cd "$(dirname "$0")/.." && pwd)
commit=$(git -C "$root" rev-parse --verify "${1:?usage: python_at.sh COMMIT [ARGUMENT...]}^{commit}")
shift
folder="$root/build/commits/$commit"
if [ ! -e "$folder/installed" ]; then
    uv=$(command -v uv || echo "$root/.bootstrap/bin/uv")
    mkdir -p "$folder/source"
    git -C "$root" archive "$commit" | tar -x -C "$folder/source"
    "$uv" venv --quiet --clear --project "$root" "$folder/venv"
    "$uv" pip install --quiet --directory "$root" --python "$folder/venv" \
        --constraint pins.txt --build-constraint pins.txt "$folder/source"
    touch "$folder/installed"
fi
exec "$folder/venv/bin/python" "$@"
