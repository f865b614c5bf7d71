# shellcheck shell=bash
# Source this to have a chromium on PATH for the dashboard's browser test. It installs Debian's, which takes root.

if ! command -v chromium >/dev/null; then
    if [ "$(id -u)" = 0 ] && command -v apt-get >/dev/null; then
        apt-get update -qq
        DEBIAN_FRONTEND=noninteractive apt-get install -qq -y --no-install-recommends chromium >/dev/null
    else
        echo "chromium is not installed, so the dashboard's browser test will be skipped." >&2
    fi
fi
