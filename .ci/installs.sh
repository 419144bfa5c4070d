#!/usr/bin/env bash
# Checks that a wheel, and an install from a git URL, each train outside the checkout.
# Their dependencies are the virtual environment's, which saves installing them twice more.
set -euo pipefail
checkout=$(cd "$(dirname "$0")/.." && pwd)
python=$(cd "$checkout" && cd "${VENV:-.venv}" && pwd)/bin/python
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cd "$scratch"

# Usage: install_and_train FOLDER SOURCE [TRAIN FLAGS]
install_and_train() {
    local -x PYTHONPATH=$scratch/$1
    "$python" -m pip install --quiet --no-deps --target "$PYTHONPATH" "$2"
    "$python" -c 'import dlmdist, os; assert dlmdist.__file__.startswith(os.environ["PYTHONPATH"]), dlmdist.__file__'
    "$PYTHONPATH/bin/dlmdist" train train.csv --label diagnosis -o "$1.json" "${@:3}"
    "$PYTHONPATH/bin/dlmdist" report "$1.json" -o "$1.html"
}

"$python" "$checkout/examples/demo_data.py" .
"$python" -m pip wheel --quiet --no-deps --wheel-dir wheels "$checkout"
install_and_train from-wheel wheels/dlmdist-*.whl
install_and_train from-git "git+file://$checkout" --kinds threshold
