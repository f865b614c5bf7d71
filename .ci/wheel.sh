#!/usr/bin/env bash
# Builds the wheel, installs it without extras in a new environment, and uses it from an empty folder.
set -euo pipefail
root=$PWD
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

python3 -m venv "$work/venv"
"$work/venv/bin/pip" wheel --quiet --disable-pip-version-check --no-deps --wheel-dir "$work" .
install=("$work/venv/bin/pip" install --quiet --disable-pip-version-check --no-compile -c "$root/constraints.txt")
"${install[@]}" torch
"${install[@]}" "$work"/*.whl

mkdir "$work/empty"
cd "$work/empty"
export PATH="$work/venv/bin:$PATH" JEPA_MEMORY_DB=memories.db JEPA_MEMORY_CACHE="$work/cache" OMP_NUM_THREADS=1
unset OPENROUTER_API_KEY JEPA_MEMORY_LLM_BASE_URL

jepa-memory train out=trained trainer.epochs=2 ranker=none >/dev/null
jepa-memory evaluate checkpoint=trained | grep "predictor over whitening"
echo "I'm allergic to cashews" | jepa-memory chat | grep "Stored: \[food\]"
jepa-memory search "suggest a snack" --retriever predictor | grep cashews
(timeout 60 jepa-memory serve --port 0 2>&1 || true) | grep 'pip install ".\[server\]"'
echo "The wheel works."
