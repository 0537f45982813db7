/* SPDX-License-Identifier: BSD-3-Clause */

#include "config.h"

#include "node.h"

#include <uct/ib/ccbuf/base/async.h>
#include <uct/ib/ccbuf/link/ud/ud_link.h>
#include <uct/ib/ccbuf/proto/progress.h>

#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

/* Only a build with LeakSanitizer has it */
/* NOLINTNEXTLINE(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */
void __lsan_register_root_region(const void *start, size_t size)
        __attribute__((weak));

#define MAX_RESET_ROUNDS 10000

/* The module is linked in, so that it is instrumented */
ucs_status_t ucs_module_global_init(void);

static void configure(void)
{
    static const char *const settings[][2] = {
            {"UCX_TLS", "rc_ccbuf,ud_ccbuf"},
            {"UCX_CCBUF_MAX_SHARED", "256m"},
            {"UCX_CCBUF_CM_DEVICES", "lo"},
            {"UCX_CCBUF_SEG_SIZE", UCS_PP_MAKE_STRING(NODE_MAX_BCOPY)},
            {"UCX_CCBUF_KEY_LIMIT", "32k"},
            {"UCX_CCBUF_AM_WINDOW", "32k"},
            {"UCX_CCBUF_AM_BACKLOG", "16k"},
            {"UCX_CCBUF_RX_QUEUE_LEN", "16"},
            {"UCX_RC_CCBUF_TX_QUEUE_LEN", "16"},
            {"UCX_RC_CCBUF_CHUNK_SIZE", "16k"},
            {"UCX_RC_CCBUF_STAGING_CHUNKS", "6"},
            {"UCX_RC_CCBUF_PEER_CHUNKS", "3"},
            {"UCX_RC_CCBUF_MAX_CONNECTIONS", "4"},
    };
    int key_file = memfd_create("job key", 0);
    char path[32];
    size_t i;

    REQUIRE((key_file >= 0) && (fchmod(key_file, S_IRUSR) == 0));
    REQUIRE(dprintf(key_file, "%064x\n", 1) > 0);
    snprintf(path, sizeof(path), "/proc/self/fd/%d", key_file);
    setenv("UCX_CCBUF_KEY_FILE", path, 1);
    for (i = 0; i < ucs_static_array_size(settings); ++i) {
        setenv(settings[i][0], settings[i][1], 1);
    }

    CHECK(ucs_module_global_init());
}

static ucs_status_t
on_message(void *arg, void *data, size_t length, unsigned flags)
{
    REQUIRE(length <= NODE_MAX_BCOPY);
    free(exact_copy(data, length));
    return UCS_OK;
}

/* The datagram queue pair keeps those of sends that were not signalled */
static int tx_credits(const uct_ccbuf_link_iface_t *links)
{
    return links->cq.tx_credits + links->dgram.qp.tx.length -
           links->dgram.qp.tx.available;
}

static void adopt(node_t *node, const side_t *side)
{
    REQUIRE(side->attr.cap.am.max_bcopy == NODE_MAX_BCOPY);
    uct_ep_destroy(side->ep);
    node->iface = side->iface;
    node->proto = uct_ccbuf_iface(side->iface);
    node->links = &node->proto->super;
    uct_ccbuf_async_stop(node->proto);

    /* The iface stays open, and its secret pages point into the heap */
    if ((__lsan_register_root_region != NULL) &&
        (node->links->keyring != NULL)) {
        __lsan_register_root_region(node->links->keyring->secrets,
                                    sizeof(*node->links->keyring->secrets));
    }

    node->tx_credits = tx_credits(node->links);

    CHECK(uct_iface_get_address(node->iface, (void *)&node->address));
    CHECK(uct_iface_set_am_handler(node->iface, NODE_AM_ID, on_message, NULL,
                                   0));
}

static nodes_t *nodes_get(unsigned index)
{
    static nodes_t all[2 * NODE_PAIRS];
    static int is_configured;
    nodes_t *nodes = &all[index];
    int is_sealed  = (index % NODE_PAIRS) >= 2;

    if (!is_configured) {
        configure();
        is_configured = 1;
    }

    if (nodes->node.iface == NULL) {
        setenv("UCX_CCBUF_SEAL", is_sealed ? "on" : "off", 1);
        pair_open((index % 2) ? "ud_ccbuf" : "rc_ccbuf",
                  (index < NODE_PAIRS) ? "mlx5_0:1" : "lo", &nodes->pair);
        adopt(&nodes->node, &nodes->pair.sender);
        adopt(&nodes->peer, &nodes->pair.receiver);
        nodes->index     = index;
        nodes->is_sealed = is_sealed;
        REQUIRE((nodes->node.links->keyring != NULL) == is_sealed);
    }

    return nodes;
}

nodes_t *nodes_take(input_t *input)
{
    return nodes_get(take(input, 1) % NODE_PAIRS);
}

nodes_t *nodes_take_sockets(input_t *input)
{
    return nodes_get(NODE_PAIRS + (take(input, 1) & 2));
}

ucs_status_t node_create_ep(node_t *node, const void *device_address,
                            const void *iface_address)
{
    uct_ep_params_t params = {.iface      = node->iface,
                              .dev_addr   = device_address,
                              .iface_addr = iface_address};

    params.field_mask = UCT_EP_PARAM_FIELD_IFACE | UCT_EP_PARAM_FIELD_DEV_ADDR |
                        UCT_EP_PARAM_FIELD_IFACE_ADDR;
    return uct_ep_create(&params, &node->ep);
}

ucs_status_t node_greet(node_t *from, const node_t *to)
{
    if (from->ep == NULL) {
        CHECK(node_create_ep(from, &to->links->port.addr, &to->address));
    }

    return uct_ep_am_short(from->ep, NODE_AM_ID, 0, "", 0);
}

void node_destroy_ep(node_t *node)
{
    if (node->ep != NULL) {
        uct_ep_destroy(node->ep);
        node->ep = NULL;
    }
}

unsigned node_progress(node_t *node)
{
    unsigned count = uct_iface_progress(node->iface);

    REQUIRE(!node->links->health.is_dead);
    REQUIRE((node->links->cq.tx_credits >= 0) &&
            (tx_credits(node->links) <= node->tx_credits));
    REQUIRE(node->links->num_links <= node->links->params.max_links);
    return count;
}

unsigned node_poll(node_t *node, uct_ccbuf_time_t later)
{
    unsigned count;

    uct_ccbuf_iface_lock(node->proto);
    uct_ccbuf_timers_expire(&node->links->alarm.timers,
                            uct_ccbuf_now() + later);
    count = uct_ccbuf_progress_poll(node->proto);
    uct_ccbuf_iface_unlock(node->proto);
    return count;
}

uct_ccbuf_link_t *node_link(const node_t *from, const node_t *to)
{
    const uct_ccbuf_peer_t *peer = uct_ccbuf_peer_find(from->proto,
                                                       to->links->id);

    return ((peer != NULL) && (peer->link != NULL) &&
            (peer->link->handshake.state != UCT_CCBUF_STATE_DOWN)) ?
                   peer->link :
                   NULL;
}

/* Returns whether there was anything to do */
static unsigned wind_down(node_t *node)
{
    unsigned count = kh_size(&node->proto->peers);
    uct_ccbuf_link_t *link, *next;

    ucs_list_for_each_safe(link, next, &node->links->links, in_links) {
        uct_ccbuf_link_fail(link, UCS_ERR_CANCELED, "reset");
    }

    count += node_progress(node);
    node_destroy_ep(node);
    return count + node_poll(node, 0);
}

static int is_all_free(const uct_ccbuf_pool_t *pool)
{
    const uct_ccbuf_buffer_t *buffer;
    unsigned count = 0;

    for (buffer = pool->free; buffer != NULL; buffer = buffer->next) {
        ++count;
    }

    return count == pool->count;
}

static int is_unused(const uct_ccbuf_budget_t *budget)
{
    return (budget->used == 0) && (budget->holders == 0) && (budget->busy == 0);
}

static void check_idle(const node_t *node)
{
    REQUIRE(node->links->num_links == 0);
    REQUIRE(tx_credits(node->links) == node->tx_credits);
    REQUIRE(is_unused(&node->links->receives.budget));
    REQUIRE(is_unused(&node->proto->inbox.budget));
    REQUIRE(is_unused(&node->proto->leases.budget));
    REQUIRE(is_all_free(&node->links->pools[UCT_CCBUF_POOL_CHUNKS]));
    REQUIRE(is_all_free(&node->links->pools[UCT_CCBUF_POOL_LEASES]));
    REQUIRE(ucs_list_is_empty(&node->proto->backlog));
    REQUIRE(ucs_list_is_empty(&node->proto->done));
    REQUIRE(ucs_list_is_empty(&node->proto->leases.waiters));
    REQUIRE(ucs_list_is_empty(&node->proto->leases.holders));
    REQUIRE(node->proto->connect.count == 0);
    if (node->links->params.ops == &uct_ccbuf_ud_link_ops) {
        REQUIRE(uct_ccbuf_ud_iface(node->links)->held == 0);
        REQUIRE(uct_ccbuf_ud_iface(node->links)->unacked == 0);
    }
}

void nodes_reset(nodes_t *nodes)
{
    unsigned rounds = 0;

    while ((wind_down(&nodes->node) + wind_down(&nodes->peer)) > 0) {
        REQUIRE(++rounds < MAX_RESET_ROUNDS);
    }

    check_idle(&nodes->node);
    check_idle(&nodes->peer);
}
