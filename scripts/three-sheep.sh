# Sheep 0, 1 and 2 on this host, with their stores in $SHEEPFOLD_DIR. Source it after common.sh.
# shellcheck shell=bash

: "${build:?}"
stores=$(realpath -m "${SHEEPFOLD_DIR:-${XDG_STATE_HOME:-$HOME/.local/state}/sheepfold}")
base_port=${SHEEPFOLD_PORT:-7000}
group=${SHEEPFOLD_GROUP:-local:$stores/group}
nbd_offset=3809
patience_seconds=120

if ! [[ $base_port =~ ^[1-9][0-9]{0,4}$ ]] || ((base_port + 2 + nbd_offset > 65535)); then
    die "SHEEPFOLD_PORT must be a number from 1 to $((65535 - 2 - nbd_offset))"
fi

address_of() {
    echo "127.0.0.1:$((base_port + $1))"
}

# nbd_uri NODE VDI
nbd_uri() {
    echo "nbd://127.0.0.1:$((base_port + $1 + nbd_offset))/$2"
}

# collie NODE ARGUMENT...
collie() {
    "$build/collie/collie" -p $((base_port + $1)) --timeout $patience_seconds "${@:2}"
}

start_sheep() {
    [[ -x $build/sheep/sheep ]] || die "there is no $build/sheep/sheep yet; run scripts/build"
    "$build/sheep/sheep" "$stores/$1" -z "$1" -p $((base_port + $1)) -c "$group"
}

# Prints the sheep's pid if it runs. Its command line tells it from a zombie, and from a pid in new hands.
pid_of() {
    local pid
    pid=$(cat "$stores/$1/sheep.pid" 2>/dev/null) || return 1
    grep -qszFx -- "$stores/$1" "/proc/$pid/cmdline" && echo "$pid"
}

is_running() {
    pid_of "$1" >/dev/null
}

is_stopped() {
    ! is_running "$1"
}

# has_members NODE COUNT
has_members() {
    [[ $(collie "$1" node list -r | wc -l) -eq $2 ]]
}

# await COMMAND...
await() {
    local deadline=$((SECONDS + patience_seconds))
    until "$@"; do
        ((SECONDS < deadline)) || die "gave up waiting for: $*"
        sleep 0.05
    done
}

# stop_sheep NODE SIGNAL
stop_sheep() {
    local pid
    pid=$(pid_of "$1") || return 0
    kill -s "$2" "$pid" || true
    await is_stopped "$1"
}
