/* SPDX-License-Identifier: BSD-3-Clause */

/* The test of two nodes against each other: one waits, and the other calls it
 */

#ifndef INFO_PAIR_H_
#define INFO_PAIR_H_

#define INFO_PAIR_MAX_SECONDS 3600


typedef struct {
    int is_caller;
    const char *host; /* To call, or to listen on; NULL for all addresses */
    unsigned long port;
    unsigned long seconds; /* For each measurement */
    unsigned long wait; /* Seconds for a caller to come */
} info_pair_options_t;


/* timeout is in seconds, for each wait for the peer */
void info_pair_run(const info_pair_options_t *options, unsigned timeout);

#endif
