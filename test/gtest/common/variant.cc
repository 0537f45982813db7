/* SPDX-License-Identifier: BSD-3-Clause */

#include "variant.h"

#include <cctype>
#include <ostream>

namespace ccbuf {

const std::vector<variant> &all_variants()
{
    static const std::vector<variant> variants = {
            {"rc_ccbuf", "mlx5", false, 0},  {"rc_ccbuf", "mlx5", true, 0},
            {"rc_ccbuf", "verbs", false, 0}, {"rc_ccbuf", "verbs", true, 0},
            {"ud_ccbuf", "mlx5", false, 0},  {"ud_ccbuf", "verbs", true, 0},
            {"ud_ccbuf", "mlx5", false, 1},  {"ud_ccbuf", "verbs", false, 10},
    };

    return variants;
}

std::vector<variant> transport_variants()
{
    std::vector<variant> variants;

    for (const variant &v : all_variants()) {
        if (variants.empty() || (variants.back().transport != v.transport)) {
            variants.push_back({v.transport, "auto", false, 0});
        }
    }

    return variants;
}

std::string variant::name() const
{
    return transport + "_" + backend + (late ? "_late" : "_immediate") +
           ((faults > 0) ? "_loss" + std::to_string(faults) : "");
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

bool variant::is_exhaustive() const
{
    return (backend != "verbs") && !late && (faults == 0);
}

unsigned variant::rounds(unsigned most) const
{
    return is_exhaustive() ? most : ((most + 3) / 4);
}

std::ostream &operator<<(std::ostream &os, const variant &v)
{
    return os << v.name();
}

} // namespace ccbuf
