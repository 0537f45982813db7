/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * One log line for each frame and control datagram, at UCX's "data" level.
 * These calls are never given payload, and they leave out all that a reader of
 * the log could use: tokens, remote keys, seals, and the operands of atomics.
 */

#ifndef UCT_CCBUF_TRACE_H_
#define UCT_CCBUF_TRACE_H_

#include "control.h"
#include "frame.h"

#include <ucs/debug/log_def.h>

#define uct_ccbuf_trace_is_on() ucs_log_is_enabled(UCS_LOG_LEVEL_TRACE_DATA)


/* direction is "TX" or "RX". fixed has the size that the header's type gives
 * it. */
void uct_ccbuf_trace_frame(const char *port, const char *direction,
                           const char *peer, uct_ccbuf_frame_hdr_t hdr,
                           const void *fixed);


void uct_ccbuf_trace_control(const char *port, const char *direction,
                             const uct_ccbuf_control_head_t *head);

#endif
