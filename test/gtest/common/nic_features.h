/* SPDX-License-Identifier: BSD-3-Clause */

/* What the simulated ConnectX has, by its kind and its settings */

#ifndef CCBUF_TEST_NIC_FEATURES_H
#define CCBUF_TEST_NIC_FEATURES_H

#include "nic.h"

#include <cstdlib>

namespace ccbuf::nic {

inline bool has_unless(const char *variable)
{
    return is_simulated() && has_mlx5() && (getenv(variable) == nullptr);
}

inline bool has_ooo()
{
    return has_unless("SIMNIC_NO_OOO");
}

inline bool has_srq()
{
    return has_unless("SIMNIC_NO_SRQ") && !is_bounce();
}

inline bool has_allocators()
{
    return has_unless("SIMNIC_NO_ALLOCATORS") && !is_bounce();
}

} // namespace ccbuf::nic

#endif
