# Bash completion for tnc. Commands and options come from its help, so they are never out of date.
_tnc() {
    local program=$1 word=$2 previous=$3 choices
    [[ $previous == = ]] && previous=${COMP_WORDS[COMP_CWORD - 2]}
    [[ $word == = ]] && word=
    case $previous in
    --dtype) choices='float32 float64 complex64 complex128' ;;
    --order) choices='row-major column-major' ;;
    --semiring) choices='sum-product max-plus min-plus max-times' ;;
    --objective) choices='time flops size' ;;
    --method) choices='auto greedy partition eliminate anneal exact' ;;
    --algo) choices='auto direct reduced' ;;
    --normalize) choices='none l1 l2 linf' ;;
    --partition) choices='none u v uv' ;;
    --svd-algo) choices='auto gesvd gesvdj gesvdp gesvdr gesdd' ;;
    --bits-of) choices='qubits clbits' ;;
    --bit-order) choices='q0-first q0-last' ;;
    --device) choices='auto cpu cuda' ;;
    --precision) choices='full tf32' ;;
    *)
        if ((COMP_CWORD == 1)); then
            choices="--help --version $("$program" --help | sed -n 's/^  \([a-z-]*\) .*/\1/p')"
        elif [[ $word == -* ]]; then
            choices="--help $("$program" "${COMP_WORDS[1]}" --help 2>/dev/null |
                sed -n 's/^  \(-[a-z-]*\).*/\1/p')"
        fi
        ;;
    esac
    mapfile -t COMPREPLY < <(compgen -W "$choices" -- "$word")
}

complete -o default -F _tnc tnc
