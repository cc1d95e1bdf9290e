# What the scripts share. Source it.
# shellcheck shell=bash

set -euo pipefail

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
build=$(realpath -m "${SHEEPFOLD_BUILD:-$root/build}")
export SHEEPFOLD_BUILD=$build
# Debian keeps mke2fs, corosync and nft off an ordinary user's path.
export PATH=$PATH:/usr/sbin:/sbin
# Lets every checkout share one compiler cache.
export CCACHE_BASEDIR=$root CCACHE_NOHASHDIR=1

say() {
    printf '==> %s\n' "$*"
}

die() {
    printf '%s: %s\n' "${0##*/}" "$*" >&2
    exit 1
}

# Prints the comment at the top of the script, and exits with the given code.
usage() {
    sed -n '2,/^$/s/^# \?//p' "$0"
    exit "$1"
}

# configure [-DOPTION=VALUE]...
configure() {
    if [[ ! -f $build/build.ninja ]]; then
        meson setup "$build" "$root" "$@"
    elif (($# > 0)); then
        meson configure "$build" "$@"
    fi
}

configure_for_development() {
    configure -Dtests=true -Dwerror=true
}

case ${1:-} in -h | --help) usage 0 ;; esac
