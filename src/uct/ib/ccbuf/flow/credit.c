/* SPDX-License-Identifier: BSD-3-Clause */

#include "config.h"

#include "credit.h"

#include <ucs/sys/math.h>


void uct_ccbuf_credit_rx_open(uct_ccbuf_credit_rx_t *rx,
                              uct_ccbuf_budget_t *budget, uint32_t first)
{
    if (rx->window.size == 0) {
        uct_ccbuf_budget_join(budget, &rx->window);
    }

    rx->left     = first;
    rx->limit    = first;
    rx->reported = first;
}

void uct_ccbuf_credit_rx_close(uct_ccbuf_credit_rx_t *rx,
                               uct_ccbuf_budget_t *budget)
{
    uint32_t needed = ucs_max(rx->held, budget->min);

    if (rx->held == 0) {
        uct_ccbuf_budget_leave(budget, &rx->window);
    } else if (needed < rx->window.size) {
        uct_ccbuf_budget_set(budget, &rx->window, needed);
    }
}

void uct_ccbuf_credit_rx_resize(uct_ccbuf_credit_rx_t *rx,
                                uct_ccbuf_budget_t *budget, uint32_t size)
{
    int32_t before   = rx->window.size;
    int32_t promised = rx->left + (int32_t)rx->held;
    int32_t least    = ucs_min(before, promised);
    int32_t after    = ucs_max((int32_t)size, least);
    int32_t grant    = after - promised;

    uct_ccbuf_budget_set(budget, &rx->window, after);

    /* Each grant costs a frame, so small ones wait until they have added up */
    if ((grant > 0) && ((after > before) || ((4 * grant) >= after))) {
        rx->left += grant;
        rx->limit += grant;
    }
}
