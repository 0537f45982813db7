/* SPDX-License-Identifier: BSD-3-Clause */

#ifdef HAVE_CONFIG_H
#include "config.h"
#endif

#include "nic.h"

#include <dlfcn.h>
#include <infiniband/verbs.h>

#include <cstring>

#define SIMNIC_FUNCTION(_name) \
    reinterpret_cast<decltype(&(_name))>(dlsym(RTLD_DEFAULT, #_name))

namespace ccbuf::nic {

namespace {

struct device_facts {
    bool bounce;
    bool mlx5;
    bool lacks_ud;
    bool efa;
};

/* What else goes wrong is for the tests to find */
bool refuses_ud(ibv_context *context)
{
    ibv_parent_domain_init_attr domain = {};
    ibv_cq_init_attr_ex cq_attr        = {};
    ibv_qp_init_attr qp_attr           = {};
    bool refuses                       = false;

    domain.pd         = ibv_alloc_pd(context);
    domain.comp_mask  = IBV_PARENT_DOMAIN_INIT_ATTR_ALLOW_CC_UNPROTECTED_ALLOC;
    cq_attr.cqe       = 1;
    cq_attr.comp_mask = IBV_CQ_INIT_ATTR_MASK_PD;
    cq_attr.parent_domain = ibv_alloc_parent_domain(context, &domain);
    if (cq_attr.parent_domain != nullptr) {
        qp_attr.qp_type = IBV_QPT_UD;
        qp_attr.cap     = {1, 1, 1, 1, 0};
        qp_attr.send_cq = qp_attr.recv_cq = ibv_cq_ex_to_cq(
                ibv_create_cq_ex(context, &cq_attr));

        ibv_qp *qp = ibv_create_qp(cq_attr.parent_domain, &qp_attr);
        refuses    = (qp == nullptr) && (errno == EOPNOTSUPP);
        if (qp != nullptr) {
            ibv_destroy_qp(qp);
        }

        ibv_destroy_cq(qp_attr.send_cq);
        ibv_dealloc_pd(cq_attr.parent_domain);
    }

    ibv_dealloc_pd(domain.pd);
    return refuses;
}

device_facts query_first_device()
{
    ibv_device **devices    = ibv_get_device_list(nullptr);
    device_facts facts      = {};
    ibv_device_attr_ex attr = {};
    ibv_context *context;

    if (devices == nullptr) {
        return facts;
    }

    context = (devices[0] == nullptr) ? nullptr : ibv_open_device(devices[0]);
    if (context != nullptr) {
        facts.mlx5   = strncmp(ibv_get_device_name(devices[0]), "mlx5", 4) == 0;
        facts.efa    = devices[0]->transport_type == IBV_TRANSPORT_UNSPECIFIED;
        facts.bounce = (ibv_query_device_ex(context, nullptr, &attr) == 0) &&
                       ((attr.device_cap_flags_ex & IBV_DEVICE_CC_DMA_BOUNCE) !=
                        0);
        facts.lacks_ud = facts.bounce && refuses_ud(context);
        ibv_close_device(context);
    }

    ibv_free_device_list(devices);
    return facts;
}

const device_facts &first_device()
{
    static const device_facts facts = query_first_device();

    return facts;
}

} // namespace

bool is_simulated()
{
    static const bool found = SIMNIC_FUNCTION(simnic_counters_get) != nullptr;

    return found;
}

bool is_bounce()
{
    return first_device().bounce;
}

bool is_efa()
{
    return first_device().efa;
}

const char *simulated_name()
{
    return is_efa() ? "efa_0" : "mlx5_0";
}

bool is_hardened()
{
    return first_device().lacks_ud;
}

bool has_ud()
{
    return !is_hardened() && !is_efa();
}

bool has_relaxed_keys_only()
{
    return is_simulated() && is_hardened();
}

bool has_mlx5()
{
#ifdef HAVE_MLX5DV
    return first_device().mlx5;
#else
    return false;
#endif
}

bool tracks_shared_memory()
{
    return is_simulated() && is_bounce();
}

simnic_counters_t counters()
{
    static const auto get    = SIMNIC_FUNCTION(simnic_counters_get);
    simnic_counters_t result = {};

    if (get != nullptr) {
        get(&result);
    }

    return result;
}

uint64_t queue_pairs()
{
    simnic_objects_t objects = {};

    if (is_simulated()) {
        simnic_objects_get(&objects);
    }

    return objects.qps;
}

bool is_shared(const void *address, size_t length)
{
    static const auto ask = SIMNIC_FUNCTION(simnic_is_shared);

    return (ask != nullptr) && (ask(address, length) != 0);
}

void set_late(uint64_t seed)
{
    static const auto set = SIMNIC_FUNCTION(simnic_set_late);

    if (set != nullptr) {
        set(seed);
    }
}

void set_efa_rdma(bool has_read, bool has_write)
{
    static const auto set = SIMNIC_FUNCTION(simnic_set_efa_rdma);

    if (set != nullptr) {
        set(has_read ? 1 : 0, has_write ? 1 : 0);
    }
}

void set_datagram_faults(double percent, uint64_t seed)
{
    static const auto set = SIMNIC_FUNCTION(simnic_set_datagram_faults);

    if (set != nullptr) {
        set(percent, percent, percent, seed);
    }
}

void while_idle(std::function<void()> body)
{
    static const auto hold = SIMNIC_FUNCTION(simnic_while_idle);

    if (hold == nullptr) {
        body();
    } else {
        hold([](void *arg) { (*static_cast<decltype(body) *>(arg))(); }, &body);
    }
}

} // namespace ccbuf::nic
