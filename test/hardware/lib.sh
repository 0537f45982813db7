# SPDX-License-Identifier: BSD-3-Clause
# shellcheck shell=bash
#
# Points the common helpers at a real device, in place of the simulator.

# shellcheck source=test/common/lib.sh
. "$(dirname "${BASH_SOURCE[0]}")/../common/lib.sh"

device=${CCBUF_TEST_DEVICE:?}
# mpirun ignores loopback where there is any other interface.
# shellcheck disable=SC2034
launcher_link=$(awk '$1 != "Iface" { print $1; exit }' /proc/net/route)
launcher_link=${launcher_link:-lo}
# shellcheck disable=SC2034
modes=(open sealed)

# Only Soft-RoCE is sure to count the packets that a port sends to itself.
has_kernel_counters() {
    [[ -f /sys/class/infiniband/${device%:*}/ports/1/hw_counters/rcvd_pkts ]]
}

# Prints the counters of the device under test, as "NAME VALUE" lines.
kernel_counters() {
    has_kernel_counters || return 0
    (cd "/sys/class/infiniband/${device%:*}/ports/1/hw_counters" && grep . ./*) |
        sed 's|^\./||; s/:/ /'
}

# on_nic MODE [VAR=VALUE...] CMD...: runs CMD, and keeps for nic_counter how far
# it moved the kernel's counters. MODE means nothing to a real device.
on_nic() {
    kernel_counters >counters_before
    env "${@:2}" || return
    kernel_counters |
        awk 'NR == FNR { old[$1] = $2; next } { print $1, $2 - old[$1] }' \
            counters_before - >nic_counters
}

# expect_packets COUNT
expect_packets() {
    has_kernel_counters || return 0
    expect_at_least "the kernel's packet count" "$(nic_counter rcvd_pkts)" "$1"
}

# expect_payload BYTES: enough packets arrived to have carried that much.
expect_payload() {
    local mtu

    mtu=$(ibv_devinfo -d "${device%:*}" -i "${device#*:}" |
        awk '$1 == "active_mtu:" { print $2 }')
    expect_packets $((($1 + mtu - 1) / mtu))
}

# use_mode open|sealed
use_mode() {
    [[ $1 == open ]] || seal_with aes256gcm
}
