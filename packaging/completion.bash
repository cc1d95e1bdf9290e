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

_sheepfold_collie() {
    local program=${1/#\~/$HOME} word=$2 i path=() target=()
    COMPREPLY=()
    for ((i = 1; i < COMP_CWORD; i++)); do
        case ${COMP_WORDS[i]} in
        -a | --address | -p | --port | --key-file | --timeout)
            ((++i < COMP_CWORD)) || return 0
            target+=("${COMP_WORDS[i - 1]}" "${COMP_WORDS[i]}")
            ;;
        -*) ;;
        *) ((${#path[@]} >= 2)) && [[ ${path[*]} != "node md" ]] || path+=("${COMP_WORDS[i]}") ;;
        esac
    done
    if [[ $word == -* ]]; then
        _sheepfold_offer "$word" < <({ _sheepfold_options "$program" "${path[@]}"; _sheepfold_options "$program"; } |
            sort -u)
    elif ((${#path[@]} < 2)) || [[ ${path[*]} == "node md" ]]; then
        _sheepfold_offer "$word" < <(_sheepfold_commands "$program" "${path[@]}")
    elif [[ ${path[0]} == vdi && ${path[1]} != create ]]; then
        _sheepfold_offer "$word" < <("$program" vdi list -r "${target[@]}" --timeout 1 2>/dev/null |
            sed -E 's/^(([^ \\]|\\.)*) .*/\1/; s/\\(.)/\1/g' | sort -u)
    fi
}

_sheepfold_sheep() {
    COMPREPLY=()
    [[ $2 != -* ]] || _sheepfold_offer "$2" < <(_sheepfold_options "${1/#\~/$HOME}")
}

complete -o default -F _sheepfold_collie collie
complete -o default -F _sheepfold_sheep sheep
