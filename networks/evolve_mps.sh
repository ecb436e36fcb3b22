#!/bin/sh
# Evolves a chain of spins under the transverse-field Ising model, as a matrix product state, and
# compares it with the exact state. Prints the squared distance between the two.
#
# usage: evolve_mps.sh [SITES [STEPS [GATE-SPLIT OPTION...]]]
set -eu

tnc=${TNC:-tnc}
sites=${1:-8}
steps=${2:-4}
shift $(($# < 2 ? $# : 2))
directory=$(mktemp -d)
trap 'rm -rf "$directory"' EXIT

# One step on a pair: rotate each spin about x by an angle with cosine 0.8, and then multiply by
# 0.96 + 0.28i where the two agree, and by its conjugate where they differ.
echo '{"real": [[0.8, 0], [0, 0.8]], "imag": [[0, 0.6], [0.6, 0]]}' >"$directory/field.json"
echo '{"real": [[0.96, 0.96], [0.96, 0.96]], "imag": [[0.28, -0.28], [-0.28, 0.28]]}' >"$directory/zz.json"
"$tnc" contract -e 'pr,qs,rs->pqrs' "$directory/field.json" "$directory/field.json" "$directory/zz.json" \
    -o "$directory/gate.h5"

# All spins start up. A site has the modes (left bond, spin, right bond), and is named by the file
# and the member that hold it. The exact state is one tensor with a letter for each spin.
echo '[[[1], [0]]]' >"$directory/up.json"
echo 1 >"$directory/one.json"
exact=$directory/one.json
spins=
for site in $(seq "$sites"); do
    echo "$directory/up.json" >"$directory/site$site"
    spin=$(echo abcdefghijklmnopqrstuvwxyz | cut -c "$site")
    "$tnc" contract -e "$spins,L${spin}R->$spins$spin" "$exact" "$directory/up.json" -o "$directory/up$site.h5"
    exact=$directory/up$site.h5
    spins=$spins$spin
done

# A truncation is optimal only at the orthogonality center. The sweeps therefore alternate in
# direction, and each split moves the singular values, and with them the center, to the next pair.
for step in $(seq "$steps"); do
    order=$(seq $((sites - 1))) center=v
    [ $((step % 2)) = 1 ] || order=$(seq $((sites - 1)) -1 1) center=u
    for site in $order; do
        left=$directory/site$site right=$directory/site$((site + 1)) next=$directory/$step-$site
        "$tnc" gate-split -e 'ipj,jqk,pqrs->irj,jsk' "$(cat "$left")" "$(cat "$right")" \
            "$directory/gate.h5" --rel-cutoff 1e-14 --partition "$center" -o "$next.h5" "$@"
        echo "$next.h5:U" >"$left"
        echo "$next.h5:V" >"$right"

        pair=$(echo "$spins" | cut -c "$site-$((site + 1))")
        "$tnc" contract -e "${spins%"$pair"*}PQ${spins#*"$pair"},PQ$pair->$spins" "$exact" \
            "$directory/gate.h5" -o "$next-exact.h5"
        exact=$next-exact.h5
    done
done

# Contract the sites, subtract the exact state, and sum the squares.
terms=
set --
for site in $(seq "$sites"); do
    bonds=$(echo ABCDEFGHIJKLMNOPQRSTUVWXYZ0 | cut -c "$site-$((site + 1))")
    terms=$terms,${bonds%?}$(echo "$spins" | cut -c "$site")${bonds#?}
    set -- "$@" "$(cat "$directory/site$site")"
done
"$tnc" contract -e "${terms#,}->$spins" "$@" --addend "$exact" --beta -1 -o "$directory/difference.h5"
cat >"$directory/distance.json" <<END
{"einsum": "$spins,$spins->", "data": "difference.h5",
 "tensors": [{"name": "result", "conj": true}, "result"]}
END
"$tnc" contract "$directory/distance.json"
