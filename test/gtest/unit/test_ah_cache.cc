/* SPDX-License-Identifier: BSD-3-Clause */

/* When an old address handle may be destroyed */

#include "unit_test.h"

extern "C" {
#include <uct/ib/ccbuf/link/ah_cache.h>
}

namespace ccbuf {

class unit_paths : public unit_test {
protected:
    /* `done` signals have completed since the path's last use */
    bool is_idle(unsigned done, unsigned in_flight) const
    {
        const uint16_t head = m_path.last_signal + done;

        return uct_ccbuf_ah_entry_is_idle(&m_path, head, head + in_flight) != 0;
    }

    uct_ccbuf_ah_entry_t m_path = {};
};

TEST_F(unit_paths, a_handle_stays_until_a_later_send_has_completed)
{
    for (uint16_t last : {0, 1, 32767, 32768, 65535}) {
        SCOPED_TRACE(last);
        m_path.last_signal = last;
        EXPECT_FALSE(is_idle(-5, 5));
        EXPECT_FALSE(is_idle(-5, 10));
        EXPECT_FALSE(is_idle(0, 0));
        EXPECT_FALSE(is_idle(0, 1));
        EXPECT_TRUE(is_idle(1, 0));
        EXPECT_TRUE(is_idle(1, 100));
        EXPECT_TRUE(is_idle(40000, 100)) << "more than half a wrap later";
    }
}

TEST_F(unit_paths, a_handle_stays_while_a_link_has_it)
{
    m_path.users = 1;
    EXPECT_FALSE(is_idle(1, 0));
}

} // namespace ccbuf
