#!/usr/bin/env bash
# SPDX-License-Identifier: BSD-3-Clause
#
# Unmodified Open MPI, sealed, with checked data.

# shellcheck source=test/mpi/lib.sh
. "$(dirname "$0")/../mpi/lib.sh"

# check_sealed CIPHER RANKS TLS [VAR=VALUE...] PROGRAM ARG...
check_sealed() {
    seal_with "$1"
    check_job_on_nic "${@:2}"
    expect_equal "the NIC's atomics" "$(nic_counter atomics)" 0
}

mapfile -t ciphers < <(list_ciphers)
read -ra faults <<<"$(datagram_faults 1)"

test_case "rc_ccbuf ${ciphers[-1]}" check_sealed "${ciphers[-1]}" 2 rc_ccbuf \
    "$shared_first" "$program"
test_case "ud_ccbuf ${ciphers[0]}" check_sealed "${ciphers[0]}" 2 ud_ccbuf \
    "$shared_first" "$program"
test_case "rc_ccbuf ${ciphers[0]}, 4 ranks, late NIC, frequent renewal" \
    check_sealed "${ciphers[0]}" 4 rc_ccbuf SIMNIC_LATE=1 \
    UCX_CCBUF_KEY_LIMIT=256k "$program" -m 1
test_case "ud_ccbuf ${ciphers[-1]}, ${faults[*]}, frequent renewal" \
    check_sealed "${ciphers[-1]}" 2 ud_ccbuf "${faults[@]}" \
    UCX_CCBUF_KEY_LIMIT=256k "$program" -m 1
test_case "the job fails without the module" without_module \
    'No components were able to be opened in the pml' \
    mpi_job 2 rc_ccbuf "$program" -m 1 p2p

# One rank's NIC takes no handshake on UD, so the two have only IP in common.
falls_to_ip() {
    # shellcheck disable=SC2016
    device=all check_job 2 rc_ccbuf UCX_CCBUF_SEAL=auto sh -c \
        '[ "$PMIX_RANK" = 0 ] || export UCX_CCBUF_HANDSHAKE_DEVICE=lo; exec "$@"' sh \
        "$program" -m 1 p2p
    expect_at_most "the NIC's byte count" "$(nic_counter bytes)" 100000
}

test_case "a peer that the NIC cannot reach is reached over IP" falls_to_ip
