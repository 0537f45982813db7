/* SPDX-License-Identifier: BSD-3-Clause */

/* The counters of running processes, in Prometheus's text format */

#ifndef INFO_METRICS_H_
#define INFO_METRICS_H_

#include <sys/types.h>

/* With a pid of 0 it asks all that listen in this network namespace, and one
 * that does not answer is only a warning. timeout is in seconds, for each. */
void info_metrics_run(pid_t pid, unsigned timeout);

#endif
