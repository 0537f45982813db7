/* SPDX-License-Identifier: BSD-3-Clause */

#include "variant.h"
#include "nic.h"

#include <algorithm>
#include <cctype>
#include <cstdlib>
#include <ostream>

namespace ccbuf {

namespace {

/* Less those that the device does not have */
std::vector<variant> possible(std::vector<variant> variants)
{
    variants.erase(std::remove_if(variants.begin(), variants.end(),
                                  [](const variant &v) {
                                      return !v.is_possible();
                                  }),
                   variants.end());
    return variants;
}

/* The simulated EFA reorders only when it is late */
variant srd(const std::string &cipher = {}, efa_rdma rdma = efa_rdma::BOTH)
{
    return {"srd_ccbuf", "auto", nic::is_simulated(), 0, cipher, {}, rdma};
}

std::vector<variant> open_variants()
{
    static const std::vector<variant> variants = {
            {"rc_ccbuf", "mlx5", false, 0},  {"rc_ccbuf", "mlx5", true, 0},
            {"rc_ccbuf", "verbs", false, 0}, {"rc_ccbuf", "verbs", true, 0},
            {"ud_ccbuf", "mlx5", false, 0},  {"ud_ccbuf", "verbs", true, 0},
            {"ud_ccbuf", "mlx5", false, 1},  {"ud_ccbuf", "verbs", false, 10},
            {"srd_ccbuf", "auto", false, 0}, srd(),
            srd({}, efa_rdma::READ_ONLY),    srd({}, efa_rdma::NONE),
    };
    /* A real NIC is neither late nor lossy on request */
    static const std::vector<variant> real = {{"rc_ccbuf", "mlx5", false, 0},
                                              {"rc_ccbuf", "verbs", false, 0},
                                              {"ud_ccbuf", "mlx5", false, 0},
                                              {"ud_ccbuf", "verbs", false, 0},
                                              srd()};

    return possible(nic::is_simulated() ? variants : real);
}

/* The open ones, and then the sample, or else each with each cipher */
std::vector<variant> with_sealed(const std::vector<variant> &open,
                                 const std::vector<variant> &sample)
{
    const char *extent            = getenv("CCBUF_TEST_SEALED");
    std::vector<variant> variants = open;

    if ((extent == nullptr) || (std::string(extent) != "all")) {
        variants.insert(variants.end(), sample.begin(), sample.end());
        return possible(variants);
    }

    for (const char *cipher : {"aes256gcm", "aegis128l"}) {
        for (variant v : open) {
            v.cipher = cipher;
            variants.push_back(v);
        }
    }

    return variants;
}

} // namespace

/* A hardened provider can seal on the verbs back end too */
static variant second_sealed()
{
    return nic::has_ud() ? variant{"ud_ccbuf", "mlx5", false, 1, "aegis128l"} :
                           variant{"rc_ccbuf", "verbs", false, 0, "aegis128l"};
}

const std::vector<variant> &all_variants()
{
    static const std::vector<variant> variants = with_sealed(
            open_variants(), {{"rc_ccbuf", "mlx5", true, 0, "aes256gcm"},
                              second_sealed(),
                              srd("aes256gcm")});

    return variants;
}

std::vector<variant> transport_variants()
{
    std::vector<variant> variants;

    for (const variant &v : open_variants()) {
        if (variants.empty() || (variants.back().transport != v.transport)) {
            variants.push_back(nic::is_efa() ?
                                       srd() :
                                       variant{v.transport, "auto", false, 0});
        }
    }

    return variants;
}

/* The sample pairs transports and ciphers as all_variants() does not */
std::vector<variant> mode_variants()
{
    return with_sealed(transport_variants(),
                       {{"rc_ccbuf", "auto", false, 0, "aegis128l"},
                        {"ud_ccbuf", "auto", false, 0, "aes256gcm"},
                        srd("aegis128l")});
}

std::vector<variant> ending_variants()
{
    return possible({{"rc_ccbuf", "mlx5", true, 0},
                     {"rc_ccbuf", "verbs", false, 0},
                     {"ud_ccbuf", "mlx5", false, 0},
                     {"ud_ccbuf", "verbs", true, 0},
                     {"rc_ccbuf", "mlx5", false, 0, "aes256gcm"},
                     srd(),
                     srd("aes256gcm")});
}

std::string variant::name() const
{
    return transport + "_" + backend + (late ? "_late" : "_immediate") +
           ((faults > 0) ? "_loss" + std::to_string(faults) : "") +
           ((rdma == efa_rdma::READ_ONLY) ? "_nowrite" : "") +
           ((rdma == efa_rdma::NONE) ? "_nordma" : "") +
           (is_sealed() ? "_" + cipher : "");
}

bool variant::is_sealed() const
{
    return !cipher.empty();
}

size_t variant::seal_size() const
{
    if (!is_sealed()) {
        return 0;
    }

    return (cipher == "aes256gcm") ? 24 : 40;
}

std::string variant::config_prefix() const
{
    std::string prefix;

    for (char c : transport) {
        prefix += static_cast<char>(std::toupper(c));
    }

    return prefix + "_";
}

bool variant::is_listed_as(const std::string &name) const
{
    return (name == transport) || (name == transport.substr(0, 3) + "mlx5");
}

bool variant::is_possible() const
{
    return (transport == "srd_ccbuf") ? nic::is_efa() :
           has_peer_queues()          ? !nic::is_efa() :
                                        nic::has_ud();
}

bool variant::has_reads() const
{
    return !retransmits() && (rdma != efa_rdma::NONE);
}

bool variant::has_writes() const
{
    return !retransmits() && (rdma == efa_rdma::BOTH);
}

bool variant::retransmits() const
{
    return transport == "ud_ccbuf";
}

bool variant::has_direct_rdma() const
{
    return has_writes() && !is_sealed();
}

bool variant::has_nic_atomics() const
{
    return has_direct_rdma() && nic::has_ud();
}

bool variant::has_peer_queues() const
{
    return transport == "rc_ccbuf";
}

bool variant::is_exhaustive() const
{
    return (backend != "verbs") && !late && (faults == 0) && !is_sealed();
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
