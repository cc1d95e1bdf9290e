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

# configure_with_sanitizer address|thread
# Moves $build to a folder of that name within it.
configure_with_sanitizer() {
    # Warnings are the job of the usual build.
    local options=(-Db_sanitize=thread -Dcpp_args=-w)
    [[ $1 == thread ]] ||
        options=('-Db_sanitize=address,undefined' '-Dcpp_args=-w -fsanitize=fuzzer-no-link -fno-sanitize-recover=all')
    "$root/scripts/install-packages" build images test sanitize
    export SHEEPFOLD_BUILD=$build/$1
    build=$SHEEPFOLD_BUILD
    CXX='ccache clang++-19' configure -Dtests=true -Doptimization=1 -Db_lundef=false "${options[@]}"
}

# shellcheck disable=SC2034 # For the scripts that source this.
fuzzers=(backup journal nbd nvme peer)

# run_fuzzer NAME LIBFUZZER_ARGUMENT...
run_fuzzer() {
    local log=$build/fuzz-$1.log
    if ! "$build/tests/fuzz/fuzz_$1" -max_len=1024 -len_control=0 -timeout=60 -artifact_prefix="$build/" "${@:2}" 2>"$log"; then
        tail -n 60 "$log" >&2
        die "the fuzzer $1 has a finding; to replay it, give its input to $build/tests/fuzz/fuzz_$1"
    fi
    say "$1: $(tail -n 1 "$log")"
}

case ${1:-} in -h | --help) usage 0 ;; esac
