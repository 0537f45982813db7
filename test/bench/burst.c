/* SPDX-License-Identifier: BSD-3-Clause */

#include "burst.h"

#include <ucs/sys/math.h>

#include <string.h>

#define BURST           16ul
#define BURST_BYTES     16384
#define SAMPLE_MESSAGES 128 /* Enough to hold credits and send completions */

static char payload[BURST_MAX_SIZE];

static size_t pack(void *dest, void *size)
{
    memcpy(dest, payload, *(size_t *)size);
    return *(size_t *)size;
}

static int try_send(const side_t *side, size_t size)
{
    ssize_t result;

    if (size <= side->attr.cap.am.max_short) {
        result = uct_ep_am_short(side->ep, COUNTED_AM_ID, 0, payload,
                                 size - sizeof(uint64_t));
    } else {
        result = uct_ep_am_bcopy(side->ep, COUNTED_AM_ID, pack, &size, 0);
    }

    if ((result < 0) && (result != UCS_ERR_NO_RESOURCE)) {
        pair_check("sending", (ucs_status_t)result);
    }

    return result >= 0;
}

double burst_time(pair_t *pair, pair_t *probe, size_t size)
{
    size_t burst  = ucs_max(ucs_min(BURST_BYTES / size, BURST), 1);
    uint64_t sent = 0;
    int64_t nsec  = 0;
    size_t i;

    pair->receiver.received = 0;
    while (pair->receiver.received < SAMPLE_MESSAGES) {
        nsec -= clock_nsec(CLOCK_MONOTONIC);
        for (i = 0; (i < burst) && (sent < SAMPLE_MESSAGES) &&
                    try_send(&pair->sender, size);
             ++i) {
            ++sent;
        }
        nsec += clock_nsec(CLOCK_MONOTONIC);

        pair_settle(probe);

        nsec -= clock_nsec(CLOCK_MONOTONIC);
        uct_worker_progress(pair->sender.worker);
        while ((uct_worker_progress(pair->receiver.worker) != 0) &&
               (pair->receiver.received < sent)) {
        }
        nsec += clock_nsec(CLOCK_MONOTONIC);
    }

    return (double)nsec / SAMPLE_MESSAGES;
}
