#!/bin/sh
# Run uv in the project's root, after installing whatever is missing: Qt's system libraries (on
# Debian and Ubuntu) and uv itself (into .uv/). uv then provides Python 3.14 and the dependencies.
#
#     sh packaging/uv.sh run agecam
set -eu
cd "$(dirname "$0")/.."
project_directory=$PWD

QT_PACKAGES="libegl1 libgl1 libglib2.0-0 libfontconfig1 libdbus-1-3 libxkbcommon-x11-0
    libxcb-cursor0 libxcb-icccm4 libxcb-keysyms1 libxcb-shape0"

has_command() {
    command -v "$1" >/dev/null
}

# Provided names count too: Ubuntu 24.04's libglib2.0-0t64 provides libglib2.0-0.
list_installed_packages() {
    dpkg-query --show --showformat '${db:Status-Status} ${Package} ${Provides}\n' |
        sed -n 's/^installed //p' | tr ', ' '\n'
}

install_missing_packages() {
    has_command apt-get || return 0
    installed_packages=$(list_installed_packages)
    missing_packages=
    for package in "$@"; do
        echo "$installed_packages" | grep -qxF "$package" ||
            missing_packages="$missing_packages $package"
    done
    [ -n "$missing_packages" ] || return 0

    echo "Installing system packages:$missing_packages" >&2
    apt="env DEBIAN_FRONTEND=noninteractive apt-get -qq"
    [ "$(id -u)" = 0 ] || apt="sudo $apt"
    # One unreachable repository fails the update, though the others may have the packages.
    $apt update >&2 || true
    # shellcheck disable=SC2086 # one argument per package
    $apt install -y --no-install-recommends $missing_packages >&2
}

# Runs outside the project, where .python-version would make pyenv's python3 demand Python 3.14.
install_uv() (
    cd /
    python=python3
    if ! python3 -c 'import ensurepip' 2>/dev/null && has_command apt-get; then
        install_missing_packages python3-venv
        python=/usr/bin/python3
    fi
    echo "Installing uv into $project_directory/.uv" >&2
    "$python" -m venv --clear "$project_directory/.uv"
    "$project_directory/.uv/bin/python" -m pip install --quiet uv >&2
)

# shellcheck disable=SC2086 # one argument per package
install_missing_packages $QT_PACKAGES

if has_command uv; then
    exec uv "$@"
fi
[ -x .uv/bin/uv ] || install_uv
exec .uv/bin/uv "$@"
