#!/usr/bin/env bash
# SPDX-License-Identifier: BSD-3-Clause
#
# The lint's check of layers, on small made-up trees.

# shellcheck source=test/common/lib.sh
. "$(dirname "$0")/../common/lib.sh"

# add FILE LINE...
add() {
    mkdir -p "tree/$(dirname "$1")"
    printf '%s\n' "${@:2}" >>"tree/$1"
}

# A tree that is in order, with all that only looks like a fault.
make_tree() {
    add base/iface.c '#include <uct/ib/ccbuf/proto/send.h>' \
        'void iface_send(void) { send_frame(); }' 'static void helper(void) {}'
    add proto/send.h '#include <uct/ib/ccbuf/link/link.h>' 'void send_frame(void);'
    add proto/send.c '#include "send.h"' '#include "../link/dispatch.h"' \
        '/* As rc_post() does */' \
        'void send_frame(void) { int src, crc, udp; link_post("ud"); }'
    add link/link.h 'void rc_post(void);'
    add link/dispatch.h 'static inline void link_post(char *s) { rc_post(); }'
    add link/rc/rc.h 'void link_post(char *s);'
    add link/rc/rc.c 'void rc_post(void) { queue_ring(); }'
    add hw/queue.c '/* For iface_send() */' 'struct link_post *next;' \
        'void queue_ring(void) { int helper; ops->iface_send("send_frame"); }'
}

# expect_faults LINE...
expect_faults() {
    expect_status $(($# > 0)) python3 "$source_dir/contrib/dev.d/layers.py" tree
    expect_equal "the output" "$(cat stdout stderr)" "$(printf '%s\n' "$@")"
}

in_order() {
    make_tree
    expect_faults
}

unknown_folder() {
    make_tree
    add misc/a.c 'void a(void) { iface_send(); }'
    expect_faults \
        'misc: it is in no layer; they are base, proto, link, flow, crypto, mem, wire, hw, abi'
}

upward() {
    make_tree
    add wire/frame.h '#include <uct/ib/ccbuf/link/rc/rc.h>' '#include "../proto/send.h"' \
        '#define RESEND() send_frame()' 'void (*hook)(char *) = link_post;'
    expect_faults \
        'wire/frame.h:1: wire includes uct/ib/ccbuf/link/rc/rc.h of link, above it' \
        'wire/frame.h:2: wire includes ../proto/send.h of proto, above it' \
        'wire/frame.h:3: wire calls send_frame of proto, above it' \
        'wire/frame.h:4: wire calls link_post of link, above it'
}

circle() {
    make_tree
    add link/timer.h 'static inline void UCS_F_PRINTF(1, 2) timer_log(char *s, ...)' \
        '{ link_post(s); }'
    add link/rc/rc.h 'static UCS_F_ALWAYS_INLINE void rc_log(void) { timer_log(""); }'
    add link/outside.c 'void outside(void) { rc_post(); }'
    expect_faults 'a circle of calls among link/dispatch, link/rc/rc, link/timer:' \
        '  link/dispatch -> link/rc/rc: rc_post at link/dispatch.h:1' \
        '  link/rc/rc -> link/timer: timer_log at link/rc/rc.h:2' \
        '  link/timer -> link/dispatch: link_post at link/timer.h:2'
}

proto_names_a_link() {
    make_tree
    add link/timer.h ''
    add proto/get.c '#include <infiniband/srd.h>' '#include "../link/timer.h"' \
        'int size = UCT_CCBUF_UD_MTU;' 'void get(void) { peer->is_rc = 1; }'
    expect_faults \
        'proto/get.c:1: proto names a particular link: infiniband/srd.h' \
        'proto/get.c:3: proto names a particular link: UCT_CCBUF_UD_MTU' \
        'proto/get.c:4: proto names a particular link: is_rc' \
        'proto/get.c:2: proto includes link/timer.h; of link it may include only link.h and dispatch.h'
}

no_sources() {
    mkdir tree
    expect_faults 'tree has no C files'
}

test_case "a tree in order passes" in_order
test_case "a folder that is no layer" unknown_folder
test_case "includes and calls that go upward" upward
test_case "a circle, with each of its edges" circle
test_case "proto names a link" proto_names_a_link
test_case "an empty folder does not pass" no_sources
