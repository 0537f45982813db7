/* SPDX-License-Identifier: BSD-3-Clause */

#include "variant.h"

#include <cctype>
#include <ostream>

namespace ccbuf {

const std::vector<variant> &all_variants()
{
    static const std::vector<variant> variants = {
            {"rc_ccbuf", "mlx5", false},
            {"rc_ccbuf", "mlx5", true},
            {"rc_ccbuf", "verbs", false},
            {"rc_ccbuf", "verbs", true},
    };

    return variants;
}

std::vector<variant> transport_variants()
{
    std::vector<variant> variants;

    for (const variant &v : all_variants()) {
        if (variants.empty() || (variants.back().transport != v.transport)) {
            variants.push_back({v.transport, "auto", false});
        }
    }

    return variants;
}

std::string variant::name() const
{
    return transport + "_" + backend + (late ? "_late" : "_immediate");
}

std::string variant::config_prefix() const
{
    std::string prefix;

    for (char c : transport) {
        prefix += static_cast<char>(std::toupper(c));
    }

    return prefix + "_";
}

bool variant::has_direct_rdma() const
{
    return transport == "rc_ccbuf";
}

bool variant::has_peer_queues() const
{
    return transport == "rc_ccbuf";
}

std::ostream &operator<<(std::ostream &os, const variant &v)
{
    return os << v.name();
}

} // namespace ccbuf
