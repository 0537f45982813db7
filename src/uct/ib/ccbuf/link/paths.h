/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * Address handles, shared by all links to one port. A RoCE handle holds the MAC
 * address of its day, and a peer may come back with another behind the same IP
 * address. So new links get a fresh one now and then, and each renewal destroys
 * the old ones that no link and no send uses.
 */

#ifndef UCT_CCBUF_PATHS_H_
#define UCT_CCBUF_PATHS_H_

#include <uct/ib/ccbuf/hw/queue.h>
#include <ucs/datastruct/khash.h>


typedef struct {
    uct_ccbuf_ah_t ah;
    ucs_list_link_t in_retired;
    uint64_t made_at;
    unsigned users;
    uint16_t last_signal; /* The queue pair's next, as of the last use */
} uct_ccbuf_path_t;


KHASH_DECLARE(uct_ccbuf_paths, uct_ccbuf_port_addr_t, uct_ccbuf_path_t *)


typedef struct {
    const uct_ccbuf_qp_t *qp; /* That sends on them */
    unsigned log_size; /* Of the peers' receive buffers; 0 for their MTU */
    khash_t(uct_ccbuf_paths) latest;
    ucs_list_link_t retired;
} uct_ccbuf_paths_t;


void uct_ccbuf_paths_init(uct_ccbuf_paths_t *paths, const uct_ccbuf_qp_t *qp,
                          unsigned log_size);

/* After the queue pair */
void uct_ccbuf_paths_cleanup(uct_ccbuf_paths_t *paths);

/* now is in nanoseconds */
ucs_status_t uct_ccbuf_paths_get(uct_ccbuf_paths_t *paths,
                                 const uct_ccbuf_port_addr_t *port,
                                 uint64_t now, uct_ccbuf_path_t **path_p);

void uct_ccbuf_paths_put(uct_ccbuf_paths_t *paths, uct_ccbuf_path_t *path);


/* Sends complete in order, so a later one's completion covers a path's last.
 * head and tail are the queue pair's counts of signals, which wrap. */
static inline int uct_ccbuf_path_is_idle(const uct_ccbuf_path_t *path,
                                         uint16_t head, uint16_t tail)
{
    return (path->users == 0) &&
           ((uint16_t)(path->last_signal - head) > (uint16_t)(tail - head));
}

static inline int uct_ccbuf_paths_has(const uct_ccbuf_paths_t *paths,
                                      const uct_ccbuf_port_addr_t *port)
{
    return kh_get(uct_ccbuf_paths, &paths->latest, *port) !=
           kh_end(&paths->latest);
}

#endif
