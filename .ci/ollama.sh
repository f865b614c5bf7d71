# shellcheck shell=bash
# Source this from the repository's root, with the project's environment on PATH. It starts a real Ollama on
# loopback with a small model called "smol", exports JEPA_MEMORY_TEST_OLLAMA, and stops the server when the shell
# exits. The first run installs both into .tools/, which needs micromamba or an ollama on PATH.

start_ollama() {
    local tools="$PWD/.tools" ollama port
    mkdir -p "$tools"
    if ! ollama=$(command -v "$tools/ollama/bin/ollama" || command -v ollama); then
        if ! command -v micromamba >/dev/null; then
            echo "Neither ollama nor micromamba is installed, so the Ollama tests will be skipped." >&2
            return 0
        fi
        micromamba create -q -y -p "$tools/ollama" -c conda-forge 'ollama=0.24.0=cpu*' || return
        ollama="$tools/ollama/bin/ollama"
    fi

    port=$(python -c 'import socket; s = socket.socket(); s.bind(("127.0.0.1", 0)); print(s.getsockname()[1])') || return
    # Ollama writes a key pair under HOME.
    local run=(env HOME="$tools" OLLAMA_NO_CLOUD=1 OLLAMA_HOST="127.0.0.1:$port" OLLAMA_MODELS="$tools/models" "$ollama")
    "${run[@]}" serve >"$tools/ollama.log" 2>&1 &
    OLLAMA_PID=$!
    trap 'kill "$OLLAMA_PID" 2>/dev/null && wait "$OLLAMA_PID" || true' EXIT
    for _ in $(seq 150); do
        "${run[@]}" list >/dev/null 2>&1 && break
        sleep 0.2
    done
    if ! "${run[@]}" list >/dev/null; then
        echo "Ollama did not start. See .tools/ollama.log." >&2
        return 1
    fi

    if ! "${run[@]}" show smol >/dev/null 2>&1; then
        hf download --quiet HuggingFaceTB/SmolLM2-135M-Instruct --include '*.json' --include model.safetensors \
            --local-dir "$tools/smol" >/dev/null || return
        # top_k, because the OpenAI route overrides the temperature.
        printf 'FROM ./smol\nPARAMETER num_thread 1\nPARAMETER top_k 1\nPARAMETER num_predict 200\n' >"$tools/Modelfile"
        if ! "${run[@]}" create smol -f "$tools/Modelfile" >"$tools/import.log" 2>&1; then
            echo "Ollama could not import the model. See .tools/import.log." >&2
            return 1
        fi
        rm -r "$tools/smol"
    fi
    export JEPA_MEMORY_TEST_OLLAMA="http://127.0.0.1:$port/v1"
}

start_ollama
