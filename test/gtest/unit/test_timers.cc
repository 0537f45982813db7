/* SPDX-License-Identifier: BSD-3-Clause */

/* The heap of timers, against a search of them all */

#include "unit_test.h"

#include <algorithm>

extern "C" {
#include <uct/ib/ccbuf/flow/timers.h>
}

namespace ccbuf {

class unit_timers : public unit_test {};

TEST_F(unit_timers, the_first_is_always_the_earliest)
{
    std::vector<uct_ccbuf_timer_t> all(200, uct_ccbuf_timer_t{});
    std::vector<uct_ccbuf_time_t> deadlines(all.size(), UCT_CCBUF_NEVER);
    uct_ccbuf_timers_t timers = {};

    for (unsigned step = 0; step < 50000; ++step) {
        size_t action = m_random.below(4), i = m_random.below(all.size());

        if (action < 2) {
            deadlines[i] = step + m_random.below(500);
            uct_ccbuf_timer_set(&timers, &all[i], deadlines[i]);
        } else {
            i            = ((action == 2) && (timers.first != nullptr)) ?
                                   (timers.first - all.data()) :
                                   i;
            deadlines[i] = UCT_CCBUF_NEVER;
            uct_ccbuf_timer_stop(&timers, &all[i]);
        }

        ASSERT_EQ(deadlines[i] != UCT_CCBUF_NEVER,
                  uct_ccbuf_timer_is_set(&all[i]) != 0);
        ASSERT_EQ(*std::min_element(deadlines.begin(), deadlines.end()),
                  (timers.first != nullptr) ? timers.first->when :
                                              UCT_CCBUF_NEVER);
    }
}

} // namespace ccbuf
