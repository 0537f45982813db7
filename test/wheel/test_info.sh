#!/usr/bin/env bash
# SPDX-License-Identifier: BSD-3-Clause
#
# ccbuf_info --python finds a wheel's UCX, and what it prints is enough.

# shellcheck source=test/wheel/lib.sh
. "$(dirname "$0")/lib.sh"

install_ccbuf "$PWD/installed"
make_wheel "$PWD/wheel" 311e600f
wheel=$PWD/wheel ccbuf_info=$(find "$PWD/installed" -name ccbuf_info)
export UCX_MODULE_DIR=/nonexistent

# make_environment: sets environment and packages. The name tries our quoting.
make_environment() {
    environment="$PWD/it's \$(an) env"
    python3 -m venv --without-pip "$environment"
    packages=$(echo "$environment"/lib/python3.*/site-packages)
}

# check STATUS ARG...
check() {
    expect_status "$1" simnic -- "$ccbuf_info" --timeout 60 --python "${@:2}"
    cat stdout stderr >out
}

# field NAME: of the first copy in the JSON report
field() {
    python3 -I -S -c 'import json, sys
print(json.load(open("stdout"))["copies"][0][sys.argv[1]])' "$1"
}

remedies_work() {
    local setting link

    make_environment
    cp -r "$wheel" "$packages/nixl_cu13.libs"
    check 1 "$environment"
    expect_match out "^error: .*/libucp-311e600f.* UCX_PLUGIN_PATH=$module_dir/ccbuf$"
    check 1 "$environment/bin/python" --json
    expect_equal "the version" "$(field version)" "$(ucx_info -v | awk '{ print $NF; exit }')"
    setting=$(field setting) link=$(field link)

    (export "${setting?}" && check 0 "$environment" --json)
    expect_equal "module_loaded with the setting" "$(field module_loaded)" True

    sh -c "$link"
    check 0 "$environment" --json
    expect_equal "module_loaded with the link" "$(field module_loaded)" True
}

# add_release MINOR: a wheel whose UCX says that it is 1.MINOR, and before 1.22
# lists no component
add_release() {
    local folder=$packages/ucx$1/lib

    mkdir -p "$folder"
    cp "$wheel"/libuc[mst]-* "$folder"
    # shellcheck disable=SC2016
    gcc -shared -fPIC -o "$folder/libucp.so.0" -Wl,--no-as-needed "$folder"/libuct-* \
        -Wl,-rpath,'$ORIGIN' -x c - <<END
const char *ucp_get_version_string(void) { return "1.$1.0"; }
void ucp_get_version(int *major, int *minor) { *major = 1, *minor = $1; }
#if $1 < 22
int uct_query_components(void) { return 0; }
#endif
END
}

names_each_fault() {
    make_environment
    add_release 19
    add_release 99
    echo damaged >"$packages/libucp-0badf11e.so.0.0.0"
    check 1 "$environment"
    expect_match out '^error: .*/ucx19/.* is UCX 1\.19\.0, which loads no plugin'
    expect_match out '^error: .*/ucx99/.*: ccbuf stays out: .* this is UCX 1\.99;'
    expect_match out '^error: .*0badf11e.* too short'
}

finds_no_copy() {
    make_environment
    echo 'raise SystemExit("imported from the working folder")' >json.py
    check 0 "$environment"
    expect_match out '^warning: no package of .* holds a UCX'
}

refuses_what_is_no_python() {
    check 1 "$PWD"
    expect_match out '^error: cannot run .*/bin/python3: No such file'
    check 1 true
    expect_match out '^error: true gave no report'
    printf '#!/bin/sh\nexec sleep 600\n' >hangs
    chmod +x hangs
    check 1 ./hangs --timeout 1
    expect_match out '^error: ./hangs got no further for 2 s'
}

test_case "the setting and the link that it prints both work" remedies_work
test_case "an old, an unknown and a damaged UCX" names_each_fault
test_case "an environment with no UCX" finds_no_copy
test_case "no Python" refuses_what_is_no_python
