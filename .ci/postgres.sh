# shellcheck shell=bash
# Source this from the repository's root, with the project's environment on PATH. It starts a real PostgreSQL with
# pgvector on loopback, exports JEPA_MEMORY_TEST_POSTGRES, and stops the server and deletes its data when the shell
# exits. The first run installs it into .tools/, which needs micromamba.

install_postgres() {
    micromamba create -q -y -p "$@" -c conda-forge 'postgresql=18' 'pgvector>=0.8'
}

start_postgres() {
    local home="$PWD/.tools/postgres" port password earlier
    if [ ! -e "$home/share/extension/vector.control" ]; then
        if ! command -v micromamba >/dev/null; then
            echo "micromamba is not installed, so the PostgreSQL tests will be skipped." >&2
            return 0
        fi
        mkdir -p .tools
        install_postgres "$home" || return
    fi

    # Not under TMPDIR, which may be closed to the user that the server runs as.
    POSTGRES_FOLDER=$(mktemp -d /tmp/jepa-memory-postgres.XXXXXX) || return
    POSTGRES_RUN=(env -C "$POSTGRES_FOLDER")
    eval "earlier=($(trap -p EXIT))"
    # shellcheck disable=SC2064  # the earlier trap is to be written out now
    trap "stop_postgres; ${earlier[2]:-}" EXIT

    port=$(python -c 'import socket; s = socket.socket(); s.bind(("127.0.0.1", 0)); print(s.getsockname()[1])') || return
    password=$(python -c 'import secrets; print(secrets.token_hex(12))') || return
    echo "$password" >"$POSTGRES_FOLDER/password"
    if [ "$(id -u)" = 0 ]; then
        # PostgreSQL does not run as root. Its paths are compiled in, so where the other user cannot read the checkout,
        # a copy would not do: it is installed again from micromamba's cache.
        POSTGRES_RUN+=(setpriv --reuid nobody --regid "$(id -g nobody)" --clear-groups)
        if ! "${POSTGRES_RUN[@]}" test -r "$home/share/postgres.bki" 2>/dev/null; then
            home="$POSTGRES_FOLDER/home"
            install_postgres "$home" --always-copy || return
        fi
        chown -hR nobody "$POSTGRES_FOLDER" || return
    fi
    POSTGRES_BIN="$home/bin"

    if ! {
        "${POSTGRES_RUN[@]}" "$POSTGRES_BIN/initdb" -D data -U postgres -A scram-sha-256 \
            --pwfile password -E UTF8 --no-locale --no-sync &&
            "${POSTGRES_RUN[@]}" "$POSTGRES_BIN/pg_ctl" -D data -w start \
                -o "-p $port -c listen_addresses=127.0.0.1 -c unix_socket_directories="
    } >.tools/postgres.log 2>&1; then
        echo "PostgreSQL did not start. See .tools/postgres.log." >&2
        return 1
    fi
    export JEPA_MEMORY_TEST_POSTGRES="postgresql://postgres:$password@127.0.0.1:$port/postgres"
}

stop_postgres() {
    if [ -e "$POSTGRES_FOLDER/data/postmaster.pid" ]; then
        "${POSTGRES_RUN[@]}" "$POSTGRES_BIN/pg_ctl" -D data -m immediate -s stop || true
    fi
    rm -rf "$POSTGRES_FOLDER"
}

start_postgres
