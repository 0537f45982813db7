/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * What the C++ tests see: nodes, each with one iface of the real protocol on
 * links in memory, and the fabric between them. Nothing moves, not even time,
 * unless a test makes it. A node that no test progresses is a stopped process.
 *
 * The calls on endpoints do what the module's entry points do once they have
 * checked their arguments.
 */

#ifndef CCBUF_TEST_NODE_H
#define CCBUF_TEST_NODE_H

#include <uct/api/uct.h>

BEGIN_C_DECLS

#include <uct/ib/ccbuf/wire/control.h>
#include <uct/ib/ccbuf/wire/frame.h>
#include <uct/ib/ccbuf/wire/rkey.h>

#define NODE_TIMEOUT_MS 10000 /* To connect, and for a NIC to answer */

/* Set in the addresses of GPU memory */
#define NODE_GPU_BIT (1ul << 62)


typedef struct node node_t;


typedef struct {
    unsigned caps; /* UCT_CCBUF_CAP_xx. With none, the peer's CPU acknowledges
                      packets, and links are not limited. */
    int is_sealed; /* Chunks go through a toy cipher */
    unsigned max_packet;
    unsigned room; /* Unfinished packets and RDMA of one link */
    unsigned max_links;
    unsigned chunks; /* In each staging pool */
    uct_ccbuf_limits_t limits;
    size_t max_bcopy;
    uint32_t am_window;
    size_t am_backlog;
    int shuffles; /* Completions come in a random order */
    int merges; /* Packets that wait at the receiver are joined */
    unsigned copy_threads; /* With any, copies may finish later */
    unsigned control_loss; /* Percent */
} node_config_t;


/* A test may change these at any time */
typedef struct {
    int holds_sends; /* Its NIC carries nothing out */
    int holds_completions;
    int holds_copies; /* Those of other threads finish only if it waits */
    unsigned holds_copies_for; /* The same, for so many looks at them */
    int lacks_room; /* Its links take nothing */
    int lacks_credit; /* They take RDMA and marks, but no packet */
    int is_dead; /* Its NIC answers nothing */
    int corrupts; /* Its next RDMA read or write flips a bit */
    unsigned failing_gpu_copy; /* Its number, from 1 */
} node_faults_t;


typedef struct {
    void *arg;
    uct_am_callback_t on_message;
    uct_error_handler_t on_error;
    void (*on_unlocked)(void *arg); /* A set-up call has given the lock up */
    void (*on_frame)(void *arg, const void *frame, size_t length); /* Sent */
} node_callbacks_t;


typedef struct {
    unsigned frames[UCT_CCBUF_FRAME_LAST]; /* Sent, by type */
    unsigned packets; /* Sent */
    unsigned copies_shared; /* Given to other threads */
    unsigned copies; /* Of those, the ones that progress has not seen done */
    unsigned merged; /* Packets that were joined to the one before */
    unsigned nic_atomics;
    unsigned gpu_copies;
    unsigned links, links_made, most_links, peers;
    uint64_t in_frames, by_lease, direct; /* Bytes, by route */
    size_t backlog; /* Units of messages that wait for their handler */
    size_t credit_used, leases_used; /* Of the budgets */
    unsigned holders; /* Of both budgets */
    unsigned buffers_taken; /* From all pools */
} node_stats_t;


/* Registered memory */
typedef struct {
    uct_ccbuf_rkey_t key;
    uint32_t lkey;
} node_memory_t;


/* With no node open: start again from this seed */
void fabric_reset(uint64_t seed);

/* Let the NIC carry out up to count requests on each link; returns how many */
unsigned node_run_nic(node_t *node, unsigned count);

/* Timers that this makes due run in each node's next progress */
void fabric_advance(uint64_t nanoseconds);


node_t *
node_open(const node_config_t *config, const node_callbacks_t *callbacks);

/* Closes its links by agreement, while the other nodes are served */
void node_close(node_t *node);

node_faults_t *node_faults(node_t *node);

node_stats_t node_stats(node_t *node);

/* As the owner. Returns whether anything happened. */
int node_progress(node_t *node);

/* As the progress thread, which makes no callbacks. Returns the same. */
int node_serve(node_t *node);

/* What a process does when it exits with the iface open */
void node_exit(node_t *node);

/* Recall up to count of its links */
void node_recall(node_t *node, unsigned count);

/* As if its NIC had reported an error. Returns whether there was a link. */
int node_fail_link(node_t *node, const node_t *peer);

/* A packet arrives as if the peer had sent it */
void node_inject(node_t *node, const node_t *peer, const void *data,
                 size_t length);

/* The node's credit for messages to the peer, in units */
int32_t node_credit(node_t *node, const node_t *peer);

node_memory_t
node_register(node_t *node, void *address, size_t length, int is_shared);

/* The key has the GPU's address for these contents */
node_memory_t node_register_gpu(node_t *node, void *contents, size_t length);

void node_deregister(node_t *node, const node_memory_t *memory);


uct_ep_h ep_create(node_t *node, const node_t *peer);

void ep_destroy(uct_ep_h ep);

/* The first header_length bytes are a segment of their own */
ucs_status_t
ep_send(uct_ep_h ep, const void *data, size_t header_length, size_t length);

/* memory is the registration of local, or NULL */
ucs_status_t ep_zcopy(uct_ep_h ep, int is_put, void *local,
                      const node_memory_t *memory, size_t length, void *remote,
                      const uct_ccbuf_rkey_t *key, uct_completion_t *comp);

ucs_status_t ep_put_short(uct_ep_h ep, const void *data, size_t length,
                          void *remote, const uct_ccbuf_rkey_t *key);

/* Into local, through an unpack callback */
ucs_status_t ep_get_bcopy(uct_ep_h ep, void *local, size_t length, void *remote,
                          const uct_ccbuf_rkey_t *key, uct_completion_t *comp);

/* result is NULL for a post */
ucs_status_t ep_atomic(uct_ep_h ep, unsigned opcode, size_t width,
                       uint64_t operand, uint64_t compare, void *result,
                       void *remote, const uct_ccbuf_rkey_t *key,
                       uct_completion_t *comp);

ucs_status_t ep_flush(uct_ep_h ep, unsigned flags, uct_completion_t *comp);

void ep_fence(uct_ep_h ep);

ucs_status_t ep_check(uct_ep_h ep, uct_completion_t *comp);

ucs_status_t ep_pending_add(uct_ep_h ep, uct_pending_req_t *req);

END_C_DECLS

#endif
