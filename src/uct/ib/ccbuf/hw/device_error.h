/* SPDX-License-Identifier: BSD-3-Clause */

/* A failed verbs call, as a line in the log and as a status */

#ifndef UCT_CCBUF_DEVICE_ERROR_H_
#define UCT_CCBUF_DEVICE_ERROR_H_

#include <ucs/debug/log_def.h>
#include <ucs/type/status.h>

#include <errno.h>

typedef struct uct_ccbuf_device uct_ccbuf_device_t;


/* scarce says what the call can run out of, and the remedy; it may be NULL */
void uct_ccbuf_device_report(const uct_ccbuf_device_t *device,
                             ucs_log_level_t level, const char *call, int error,
                             const char *scarce);


static inline ucs_status_t uct_ccbuf_device_status(int error)
{
    return ((error == ENOMEM) || (error == ENOSPC) || (error == EMFILE) ||
            (error == ENFILE)) ?
                   UCS_ERR_NO_MEMORY :
                   UCS_ERR_IO_ERROR;
}

static inline ucs_status_t
uct_ccbuf_device_log_error(const uct_ccbuf_device_t *device,
                           ucs_log_level_t level, const char *call, int error)
{
    uct_ccbuf_device_report(device, level, call, error, NULL);
    return uct_ccbuf_device_status(error);
}

#endif
