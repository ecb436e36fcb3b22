#!/usr/bin/env bats
# Installation and packaging. Each package must work outside the source tree.
load helpers

run_make() {
    skip_if_sanitized
    MAKEFLAGS='' make -s -C "$ROOT" BUILD="$(realpath --relative-to "$ROOT" "$BUILT")" "$@"
}

assert_command_works() {
    local expected
    expected=$("$TNC" contract "$ROOT/networks/matrix_chain.json")
    [[ $expected == *'"real"'* ]]
    [[ $("$1/bin/tnc" contract "$1/share/tnc/networks/matrix_chain.json") == "$expected" ]]
    [[ $("$1/bin/tnc" --version) == "$("$TNC" --version)" ]]
    [[ -s $1/share/man/man1/tnc.1 && -s $1/share/bash-completion/completions/tnc ]]
}

# build_programs SOURCE: installs tnc, and links SOURCE with each library as ./shared and ./static.
build_programs() {
    run_make install PREFIX="$PWD/prefix"
    export PKG_CONFIG_PATH=$PWD/prefix/lib/pkgconfig
    local shared_flags static_flags compile=(cc -std=c23 -Wall -Wextra -Werror "$1")
    read -ra shared_flags < <(pkg-config --cflags --libs tnc)
    read -ra static_flags < <(pkg-config --static --cflags --libs tnc)
    "${compile[@]}" "${shared_flags[@]}" -o shared
    "${compile[@]}" -Wl,--as-needed -l:libtnc.a "${static_flags[@]}" -o static
    [[ $(readelf -d shared) == *'[libtnc.so.0]'* && $(readelf -d static) != *'[libtnc.so'* ]]
}

list_symbols() {
    nm --format=just-symbols "$@" | sed '/^$/d; s/@.*//' | sort -u
}

@test "make demo contracts an example" {
    skip_if_sanitized
    [[ $(run_make demo) == *'"real": '* ]]
}

@test "make rejects an unsupported compiler" {
    skip_if_sanitized
    run -2 run_make CC=false
    [[ $output == *'requires GCC 16'* ]]
}

@test "make install honours PREFIX and DESTDIR" {
    run_make install DESTDIR="$PWD/a stage" PREFIX=/opt/tnc
    assert_command_works "$PWD/a stage/opt/tnc"
    cd "a stage/opt/tnc"
    [[ -s include/tnc.h && -s lib/libtnc.so && -s lib/libtnc.a && -s share/man/man3/tnc.3 ]]
    [[ $(pkg-config --variable=libdir lib/pkgconfig/tnc.pc) == /opt/tnc/lib ]]
    [[ $("$TNC" --version) == "tnc $(pkg-config --modversion lib/pkgconfig/tnc.pc)"$'\n'* ]]
}

@test "the C example builds with each installed library and computes the command's result" {
    build_programs "$ROOT/docs/examples/contract_file.c"
    assert_success contract "$ROOT/networks/ising.json"
    for program in shared static; do
        read -r value _ < <("./$program" "$ROOT/networks/ising.json")
        assert_json "close(real, $value)"
    done
}

@test "the C example computes the same result on an emulated GPU" {
    build_programs "$ROOT/docs/examples/contract_file.c"
    assert_success contract "$ROOT/networks/matrix_chain.json"
    use_cuda_emulator
    read -r value _ < <(./shared "$ROOT/networks/matrix_chain.json" cuda)
    assert_json "close(real[0][0], $value)"
}

@test "programs linked with each installed library find the plug-ins" {
    echo '#include <tnc.h>
int main(void) { tnc_write_version(stdout); }' >version.c
    build_programs version.c
    assert_success --version
    [[ ! -e $BUILT/libtnc-cuda.so || $output == *cuda* ]]
    [[ ! -e $BUILT/libtnc-mpi.so || $output == *MPI* ]]
    [[ $(./shared) == "$output" && $(./static) == "$output" ]]
}

@test "the libraries export exactly the symbols that tnc.h declares" {
    skip_if_sanitized
    cc -std=c23 -E -P "$ROOT/include/tnc.h" | grep -oP '\btnc_\w+(?=\(|\[\])' | sort -u >declared
    grep -qx tnc_context_create declared
    diff declared <(list_symbols --dynamic --defined-only "$BUILT/libtnc.so")
    diff declared <(list_symbols --extern-only --defined-only "$BUILT/libtnc.a")
}

@test "the library imports no function that exits, prints or changes process-wide state" {
    skip_if_sanitized
    list_symbols --undefined-only "$BUILT/libtnc.a" >imported
    grep -qx malloc imported
    run -1 grep -xE 'abort|_?exit|__assert_fail|stderr|printf|puts|perror' imported
    run -1 grep -xE 'setenv|putenv|umask|chdir|mallopt|setlocale|signal|sigaction|s?rand|GOMP_.*' imported
}

@test "the dist directory is under 50 MiB, relocatable and self-contained" {
    run_make dist DIST="$PWD/dist"
    mv dist moved
    (($(du -sm moved | cut -f1) < 50))
    assert_command_works "$PWD/moved"
    moved/bin/tnc selftest split
    write_network 'ab->ax,xb' "$(make_tensor '[[3, 0], [0, 4]]')"
    LD_DEBUG=libs moved/bin/tnc svd net.json >svd.json 2>loaded
    assert_json 'S["real"] == [4, 3]' svd.json
    run grep 'calling init' loaded
    [[ $output == *moved/*liblapack* ]]
    run grep -vE '/moved/|/(ld-linux[^/]*|lib(c|m|dl|rt|pthread)\.so[^/]*)$' <<<"$output"
    [[ -z $output ]]
}

@test "the Debian package contains the command and the library" {
    command -v dpkg-deb || skip "needs dpkg"
    run_make deb DEB="$PWD/deb"
    dpkg-deb --extract deb/tnc_*.deb unpacked
    assert_command_works "$PWD/unpacked/usr"
    [[ -s unpacked/usr/lib/libtnc.so && -s unpacked/usr/include/tnc.h ]]
    [[ $(dpkg-deb --field deb/tnc_*.deb Depends) == *libcjson1*libhdf5* ]]
}
