#!/usr/bin/env bats
# The completion scripts and the schema match the program.
load helpers

# Prints the keywords that tnc lists for an unknown one.
list_choices() {
    "$TNC" "$@" 2>&1 | sed 's/.*the choices are //; s/,//g'
}

list_completions() {
    COMP_WORDS=("$TNC" "$@") COMP_CWORD=$#
    _tnc "$TNC" "${COMP_WORDS[-1]}" "${COMP_WORDS[-2]}"
    echo "${COMPREPLY[*]}"
}

@test "bash completes commands, options and their values" {
    # shellcheck source=/dev/null
    source "$ROOT/cli/completion/tnc.bash"
    [[ $(list_completions cont) == contract && $(list_completions grad --w) == --wrt && $(list_completions plan x) == '' ]]
    for option in --dtype --order --semiring --objective --method; do
        expected=$(list_choices contract $option @@@)
        [[ $(list_completions contract $option '') == "$expected" ]]
        grep -qF -- "$option '$expected'" "$ROOT/cli/completion/_tnc"
    done
}

@test "the schema has the keys that tnc reads" {
    top=$(list_choices plan <<<'{"@@@": 1}')
    entry=$(list_choices plan <<<'{"tensors": [{"@@@": 1}]}')
    assert_json "set(properties) == set('$top'.split())
        and set(doc['\$defs']['tensor']['properties']) == set('$entry'.split())" \
        "$ROOT/man/network.schema.json"
}
