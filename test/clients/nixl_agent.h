/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * The UCP calls of NIXL 1.4's UCX back end, with its parameters and settings.
 * It is not NIXL. An agent publishes the address of one worker. With threads,
 * as under vLLM, a progress thread serves that worker, and long batches are
 * divided among four more.
 */

#ifndef NIXL_AGENT_H_
#define NIXL_AGENT_H_

#include "buffer.h"

typedef enum {
    AGENT_READ,
    AGENT_WRITE
} agent_op_t;

/* It lies at the same offset in both sides' buffers */
typedef struct {
    size_t offset;
    size_t length;
} agent_block_t;

/* Both sides call this. It registers a buffer, and exchanges its key. */
buffer_t *agent_open(int has_threads, ucs_memory_type_t type, size_t length);

void agent_close(void);

/* Makes an endpoint and a remote key on each worker. Only the initiator does.
 */
void agent_connect(void);

/* Destroys the keys, whatever is queued, and then closes the endpoints. NIXL
 * does not wait for that, so only then may blocks still be on their way. */
void agent_disconnect(int waits);

/* Posts the blocks, and a flush behind them */
void agent_post(agent_op_t op, const agent_block_t *blocks, size_t count);

/* Returns when the batch has begun to arrive, and fails if it has ended */
void agent_wait_for_start(void);

ucs_status_t agent_wait(void);

/* Gives up the batch's requests, finished or not */
void agent_release(void);

void agent_notify(unsigned label);

void agent_wait_for_notification(unsigned label);

/* With threads, it leaves progress to them */
void agent_barrier(void);

#endif
