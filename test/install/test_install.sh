#!/usr/bin/env bash
# SPDX-License-Identifier: BSD-3-Clause
#
# A user's way from the release tarball to a running program, and back. The cases
# share one build.

# shellcheck source=test/install/lib.sh
. "$(dirname "$0")/lib.sh"

top=$PWD
ucx=$top/ucx

# Runs CMD while the source and build tree is gone.
without_source() {
    mv "$top/source" "$top/gone"
    trap 'mv "$top/gone" "$top/source"' EXIT
    "$@"
    trap - EXIT
    mv "$top/gone" "$top/source"
}

tarball_is_complete() {
    list_files "$top/source" >shipped
    git -C "$source_dir" ls-files | grep -v '^\.git' | sort >tracked
    expect_equal "what the Makefiles leave out" "$(comm -13 shipped tracked)" ''
}

versions_agree() {
    local version

    cd "$top/source"
    version=$(sed -n "s/^PACKAGE_VERSION='\(.*\)'/\1/p" configure)
    expect_match debian/changelog "^ccbuf \($version\) "
    expect_match packaging/ccbuf.spec "^Version: +$version$"
    expect_match packaging/ccbuf.spec " - $version-1$"
    expect_match docs/install.md "ccbuf-$version\.tar\.gz"
    expect_equal "the first release in NEWS" "$(grep -m 1 -E '^[0-9.]+$' NEWS)" "$version"
}

ucx_ranges_agree() {
    local first last

    cd "$top/source"
    read -r first last < <(awk '/^#define UCT_CCBUF_ABI_(FIRST|LAST)_MINOR/ {
        printf "%s ", $3 } END { print "" }' src/uct/ib/ccbuf/abi/abi.c)
    expect_equal "the UCX range in debian/control" \
        "$(grep -o 'libucx.*)' debian/control | cut -d ' ' -f 2- | sort -u | xargs)" \
        "(<< 1.$((last + 1))~) (>= 1.$first)"
    expect_equal "the count of that range in the RPM spec" \
        "$(grep -c " >= 1.$first with .* < 1.$((last + 1))~" packaging/ccbuf.spec)" 2
    expect_match config/m4/ccbuf_ucx.m4 "\[$(seq -s '\|' -f 1.%g "$first" "$last")\]"
}

builds_only_the_product() {
    cd "$top/source"
    step configure.log ./configure "--with-ucx=$ucx" CFLAGS=-O0
    step make.log make -j "$(nproc)"
    expect_equal "what else was compiled" "$(find contrib test -name '*.o')" ''
}

installs_beside_ucx() {
    list_files "$ucx" >"$top/before"
    ! has_module "$ucx" || fail "this UCX had the module already"

    step install.log make -C "$top/source" install
    ! grep UCX_PLUGIN_PATH install.log || fail "it asked for a setting"
    list_files "$ucx" | comm -13 "$top/before" - >installed
    expect_match installed '^lib/udev/rules\.d/60-ccbuf\.rules$'
    expect_match installed '^share/man/man7/ccbuf\.7$'
    expect_match installed '^share/man/man1/ccbuf_info\.1$'
    ! grep simnic installed || fail "it installed the simulator"

    expect_match installed '^share/doc/ccbuf/openmpi-mca-params\.conf$'

    # The sample is harmless. Two processes of one node must be told to use the NIC.
    without_source expect_transfer "$ucx" "HOME=$ucx/share/doc/ccbuf" UCX_TLS=rc
    without_source step info.log simnic -- "$ucx/bin/ccbuf_info"
}

uninstalls() {
    step uninstall.log make -C "$top/source" uninstall
    list_files "$ucx" | diff "$top/before" - || fail "uninstall left a difference"
}

installs_elsewhere() {
    local setting

    step install.log make -C "$top/source" install "prefix=$PWD/other"
    setting=$(sed -n 's/^export //p' install.log)
    expect_equal "the setting" "$setting" "UCX_PLUGIN_PATH=$PWD/other/lib/ucx"
    without_source expect_transfer "$ucx" "$setting" UCX_TLS=ud_ccbuf
    ! simnic -- other/bin/ccbuf_info >info.log 2>&1 || fail "UCX found the module"
    expect_match info.log "$setting"

    step uninstall.log make -C "$top/source" uninstall "prefix=$PWD/other"
    expect_equal "what uninstall left" "$(list_files other)" ''
}

copy_ucx "$ucx"
unpack_release
if [[ -e $source_dir/.git ]]; then
    test_case "the tarball holds every file of the checkout" tarball_is_complete
fi
test_case "the packages have the release's version" versions_agree
test_case "configure and the packages name the module's UCX range" ucx_ranges_agree
test_case "a plain make builds only the product" builds_only_the_product
test_case "UCX finds an install beside it" installs_beside_ucx
if can_make_nodes; then
    test_case "a bare mpirun runs sealed on it" mpirun_works "$ucx" "$top/source"
fi
test_case "uninstall removes it all" uninstalls
test_case "an install elsewhere prints its setting" installs_elsewhere
