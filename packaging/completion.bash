# Bash completion for collie and sheep. Commands and options come from --help, so they cannot go stale.
# shellcheck shell=bash

# _sheepfold_offer WORD, with a candidate on each line of stdin.
# Not "compgen -W", which would expand what a VDI's name holds.
_sheepfold_offer() {
    local candidate
    while IFS= read -r candidate; do
        printf -v candidate %q "$candidate"
        [[ $candidate != "$1"* ]] || COMPREPLY+=("$candidate")
    done
}

_sheepfold_options() {
    "$@" --help 2>/dev/null | grep -E '^  -' | grep -oE -- '[ ,]--[a-z-]+' | cut -c2-
}

_sheepfold_commands() {
    "$@" --help 2>/dev/null | sed -n '/^Subcommands:/,/^$/s/^  \([a-z][a-z-]*\).*/\1/p'
}

# _sheepfold_ask SED_SCRIPT COMMAND...: part of each line of a raw listing, from the sheep that the caller's line names.
_sheepfold_ask() {
    local field='(([^ \\]|\\.)*)'
    "$program" "${@:2}" -r "${target[@]}" --timeout 1 2>/dev/null |
        sed -E "s/^$field $field.*/$1/; s/\\\\(.)/\\1/g" | sort -u
}

# Fills "words" with those up to the cursor. Bash has split them at : and @ too.
_sheepfold_words() {
    local part glue=
    for part in "${COMP_WORDS[@]:1:COMP_CWORD}"; do
        if [[ -n $glue || $part == [:@]* ]] && ((${#words[@]} > 0)); then words[-1]+=$part; else words+=("$part"); fi
        if [[ $part == [:@] ]]; then glue=yes; else glue=; fi
    done
}

# Only from a folder: S3 may take long, and costs money.
_sheepfold_saved() {
    local repo=${operands[0]/#\~/$HOME}
    [[ -d $repo ]] || return 0
    if [[ $previous == --save ]]; then
        _sheepfold_ask '\1' backup list "$repo"
    elif [[ $whole == *@* ]]; then
        _sheepfold_ask '\3@\1' backup list "$repo"
    else
        _sheepfold_ask '\3' backup list "$repo" | grep -vx -- -
    fi
}

_sheepfold_operands() {
    local listing=(vdi list)
    [[ ${path[1]} != undelete && ${path[1]} != empty-trash ]] || listing+=(--trash)
    [[ ${path[1]} != unmap ]] || listing=(vdi showmapped)
    case ${path[*]} in
    "vdi create" | "vdi top" | "vdi showmapped") ;;
    "cluster get" | "cluster set") ((${#operands[@]} > 0)) || _sheepfold_ask '\1' cluster get ;;
    vdi*)
        if [[ ${path[1]} == unmap && ($previous == -s || $previous == --snapshot) ]]; then
            _sheepfold_ask '\3' "${listing[@]}" | grep -vx -- -
        elif [[ $previous == -[sF] || $previous == --snapshot || $previous == --from ]]; then
            _sheepfold_ask '\3' "${listing[@]}" "${operands[@]:0:1}" | grep -vx -- -
        elif [[ $previous == --client ]]; then
            _sheepfold_ask '\1' client list
        elif ((${#operands[@]} > 0)) && [[ ${path[1]} != snapshot ]]; then
            return
        elif [[ $whole == *@* ]]; then
            _sheepfold_ask '\1@\3' "${listing[@]}" | grep -v -- '@-$'
        else
            _sheepfold_ask '\1' "${listing[@]}"
        fi
        ;;
    "node drain" | "node kill" | "node lost" | "node maintenance" | "node ok-to-stop")
        _sheepfold_ask '\3' node list -v
        ;;
    "backup save") ((${#operands[@]} == 0)) || _sheepfold_ask '\1' vdi list ;;
    "backup list" | "backup restore") _sheepfold_saved ;;
    mirror*) _sheepfold_ask '\1' vdi list ;;
    "client remove") _sheepfold_ask '\1' client list ;;
    esac
}

_sheepfold_collie() {
    local program=${1/#\~/$HOME} words=() path=() operands=() target=() previous='' word
    COMPREPLY=()
    _sheepfold_words
    local whole=${words[-1]}
    for word in "${words[@]:0:${#words[@]}-1}"; do
        case $previous:$word in
        -[ap]:* | --address:* | --port:* | --key-file:*) target+=("$previous" "$word") ;;
        -[sFcin]:* | --timeout:* | --snapshot:* | --from:* | --client:* | --copies:* | --index:* | --iops:* | \
            --bandwidth:* | --for:* | --nbd:* | --host-nqn:* | --every:* | --keep:* | --to:* | --to-key-file:* | \
            --repo-key-file:* | --save:* | --as:* | --class:* | --write-class:* | *:-*) ;;
        *) if ((${#path[@]} < 2)) || [[ ${path[*]} == "node md" ]]; then path+=("$word"); else operands+=("${word//\\/}"); fi ;;
        esac
        previous=$word
    done
    case $previous in
    -[apcin] | --address | --port | --key-file | --timeout | --copies | --index | --iops | --bandwidth | --for | --nbd | \
        --host-nqn | --every | --keep | --to | --to-key-file | --repo-key-file | --as | --class | --write-class)
        return 0
        ;;
    esac

    if [[ $whole == -* ]]; then
        _sheepfold_offer "$whole" < <({ _sheepfold_options "$program" "${path[@]}"; _sheepfold_options "$program"; } |
            sort -u)
    elif ((${#path[@]} < 2)) || [[ ${path[*]} == "node md" ]]; then
        _sheepfold_offer "$whole" < <(_sheepfold_commands "$program" "${path[@]}")
    else
        _sheepfold_offer "$whole" < <(_sheepfold_operands)
    fi
    # Bash replaces only what follows the last split.
    COMPREPLY=("${COMPREPLY[@]#"${whole%"$2"}"}")
}

_sheepfold_sheep() {
    COMPREPLY=()
    [[ $2 != -* ]] || _sheepfold_offer "$2" < <(_sheepfold_options "${1/#\~/$HOME}")
}

complete -o default -F _sheepfold_collie collie
complete -o default -F _sheepfold_sheep sheep
