/* SPDX-License-Identifier: BSD-3-Clause */

/* What all nodes share: time, chance, and the list of them */

#include "config.h"

#include "memory_link.h"

#include <sched.h>
#include <unistd.h>

ucs_list_link_t fabric_nodes = UCS_LIST_INITIALIZER(&fabric_nodes,
                                                    &fabric_nodes);

static uct_ccbuf_time_t now = UCT_CCBUF_SEC;
static unsigned short random_state[3];
static uint64_t last_id;


void fabric_reset(uint64_t seed)
{
    assert(ucs_list_is_empty(&fabric_nodes));
    memcpy(random_state, &seed, sizeof(random_state));
    now     = UCT_CCBUF_SEC;
    last_id = 0;
}

void fabric_advance(uint64_t nanoseconds)
{
    now += nanoseconds;
}

node_t *fabric_find(uint64_t iface_id)
{
    node_t *node;

    ucs_list_for_each(node, &fabric_nodes, in_fabric) {
        if ((node->iface.super.id == iface_id) && !node->faults.is_dead) {
            return node;
        }
    }

    return NULL;
}

uint64_t fabric_next_id(void)
{
    return ++last_id;
}

unsigned fabric_random(unsigned limit)
{
    return nrand48(random_state) % limit;
}

void *fabric_alloc(size_t size)
{
    void *memory = calloc(1, size);

    if (memory == NULL) {
        abort();
    }

    return memory;
}

int fabric_clock_gettime(clockid_t clock_id, struct timespec *tp)
{
    *tp = (struct timespec){now / UCT_CCBUF_SEC, now % UCT_CCBUF_SEC};
    return 0;
}

/* The protocol waits in place for its NIC */
int fabric_sched_yield(void)
{
    node_t *node;

    fabric_advance(UCT_CCBUF_MSEC);
    ucs_list_for_each(node, &fabric_nodes, in_fabric) {
        node_run_nic(node, UINT_MAX);
    }

    return 0;
}

/* A closing iface waits, with its lock, for its peers */
int fabric_usleep(useconds_t useconds)
{
    node_t *node;

    fabric_sched_yield();
    ucs_list_for_each(node, &fabric_nodes, in_fabric) {
        if (!node->iface.super.is_closing) {
            node_serve(node);
        }
    }

    return 0;
}

const char *uct_ccbuf_port_addr_string(const uct_ccbuf_port_addr_t *addr,
                                       int is_whole, char *buffer, size_t size)
{
    snprintf(buffer, size, "memory");
    return buffer;
}
