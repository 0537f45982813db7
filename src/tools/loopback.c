/* SPDX-License-Identifier: BSD-3-Clause */

#include "config.h"

#include "loopback.h"

#include "findings.h"
#include "loop_ifaces.h"

#include <uct/ib/ccbuf/flow/clock.h>
#include <ucs/sys/math.h>

#include <stdlib.h>
#include <unistd.h>

/* Several chunks of staging, and not a whole number of them */
#define INFO_LOOPBACK_LENGTH   200003ul
#define INFO_LOOPBACK_AM_ID    1
#define INFO_LOOPBACK_NAP_USEC 50


/* A buffer holds the three parts in a row */
enum {
    INFO_LOOPBACK_SOURCE,
    INFO_LOOPBACK_REMOTE,
    INFO_LOOPBACK_RESULT,
    INFO_LOOPBACK_NUM_PARTS
};


typedef struct {
    uct_allocated_memory_t memory;
    uct_mem_h memh;
    uct_rkey_bundle_t rkey;
    int has_rkey;
} info_buffer_t;


typedef struct {
    info_pair_t pair;
    info_buffer_t buffers[2];
    uct_ccbuf_time_t deadline;
    const char *step;
    size_t checked;
    int has_message;
    int is_wrong;
} info_loopback_t;


/* With no short period, so that a piece in the wrong place shows */
static uint8_t info_loopback_byte(size_t offset)
{
    return ((offset + 1) * 0x9e3779b97f4a7c15ul) >> 56;
}

static void info_loopback_fill(uint8_t *data, size_t length, uint8_t mask)
{
    size_t i;

    for (i = 0; i < length; ++i) {
        data[i] = info_loopback_byte(i) ^ mask;
    }
}

static void
info_loopback_verify(info_loopback_t *test, const uint8_t *data, size_t length)
{
    size_t i;

    for (i = 0; i < length; ++i) {
        test->is_wrong |= data[i] != info_loopback_byte(i);
    }

    test->checked += length;
}

/* Whether to try again. If not, the status is the last word. */
static int info_loopback_waits(info_loopback_t *test, ucs_status_t *status_p)
{
    if (*status_p != UCS_ERR_NO_RESOURCE) {
        return 0;
    }

    if (uct_worker_progress(test->pair.worker) == 0) {
        usleep(INFO_LOOPBACK_NAP_USEC);
    }

    if (test->pair.ep_status != UCS_OK) {
        *status_p = test->pair.ep_status;
    } else if (uct_ccbuf_now() > test->deadline) {
        *status_p = UCS_ERR_TIMED_OUT;
    }

    return *status_p == UCS_ERR_NO_RESOURCE;
}

static size_t info_loopback_pack(void *data, void *arg)
{
    const info_loopback_t *test = arg;

    info_loopback_fill(data, test->pair.attr.cap.am.max_bcopy, 0);
    return test->pair.attr.cap.am.max_bcopy;
}

static ucs_status_t
info_loopback_on_message(void *arg, void *data, size_t length, unsigned flags)
{
    info_loopback_t *test = arg;

    test->is_wrong |= length != test->pair.attr.cap.am.max_bcopy;
    test->has_message = 1;
    info_loopback_verify(test, data, length);
    return UCS_OK;
}

static ucs_status_t info_loopback_send(info_loopback_t *test)
{
    ucs_status_t status;
    ssize_t length;

    test->step = "a message";
    status = uct_iface_set_am_handler(test->pair.target, INFO_LOOPBACK_AM_ID,
                                      info_loopback_on_message, test, 0);
    if (status != UCS_OK) {
        return status;
    }

    do {
        length = uct_ep_am_bcopy(test->pair.ep, INFO_LOOPBACK_AM_ID,
                                 info_loopback_pack, test, 0);
        status = (length < 0) ? (ucs_status_t)length : UCS_OK;
    } while (info_loopback_waits(test, &status));

    if (status != UCS_OK) {
        return status;
    }

    do {
        status = test->has_message ? UCS_OK : UCS_ERR_NO_RESOURCE;
    } while (info_loopback_waits(test, &status));

    return status;
}

static ucs_status_t
info_loopback_share(const info_pair_t *pair, info_buffer_t *buffer)
{
    uct_md_attr_t attr;
    ucs_status_t status;
    void *packed;

    status = uct_md_query(pair->md, &attr);
    if (status != UCS_OK) {
        return status;
    }

    packed = malloc(attr.rkey_packed_size);
    if (packed == NULL) {
        return UCS_ERR_NO_MEMORY;
    }

    status = uct_md_mkey_pack(pair->md, buffer->memh, packed);
    if (status == UCS_OK) {
        status = uct_rkey_unpack(pair->component, packed, &buffer->rkey);
    }

    buffer->has_rkey = status == UCS_OK;
    free(packed);
    return status;
}

static ucs_status_t info_loopback_alloc(info_pair_t *pair,
                                        uct_alloc_method_t method,
                                        info_buffer_t *buffer)
{
    uct_mem_alloc_params_t params = {
            .field_mask = UCT_MEM_ALLOC_PARAM_FIELD_FLAGS |
                          UCT_MEM_ALLOC_PARAM_FIELD_MEM_TYPE |
                          UCT_MEM_ALLOC_PARAM_FIELD_MDS |
                          UCT_MEM_ALLOC_PARAM_FIELD_NAME,
            .flags    = UCT_MD_MEM_ACCESS_ALL,
            .mem_type = UCS_MEMORY_TYPE_HOST,
            .mds      = {.mds = &pair->md, .count = 1},
            .name     = "user memory"};
    uct_allocated_memory_t memory;
    ucs_status_t status;

    status = uct_mem_alloc(INFO_LOOPBACK_NUM_PARTS * INFO_LOOPBACK_LENGTH,
                           &method, 1, &params, &memory);
    if (status != UCS_OK) {
        return status;
    }

    buffer->memory = memory;
    if (method == UCT_ALLOC_METHOD_MD) {
        buffer->memh = memory.memh;
    } else {
        status = uct_md_mem_reg(pair->md, memory.address, memory.length,
                                UCT_MD_MEM_ACCESS_ALL, &buffer->memh);
    }

    return (status != UCS_OK) ? status : info_loopback_share(pair, buffer);
}

static void info_loopback_free(const info_pair_t *pair, info_buffer_t *buffer)
{
    if (buffer->has_rkey) {
        uct_rkey_release(pair->component, &buffer->rkey);
    }

    if ((buffer->memh != NULL) &&
        (buffer->memory.method != UCT_ALLOC_METHOD_MD)) {
        uct_md_mem_dereg(pair->md, buffer->memh);
    }

    if (buffer->memory.address != NULL) {
        uct_mem_free(&buffer->memory);
    }
}

static uint8_t *info_loopback_part(const info_buffer_t *buffer, unsigned part)
{
    return (uint8_t *)buffer->memory.address + (part * INFO_LOOPBACK_LENGTH);
}

static ucs_status_t info_loopback_move(info_loopback_t *test,
                                       const info_buffer_t *buffer, int is_put)
{
    const uct_iface_attr_t *attr = &test->pair.attr;
    uint8_t *remote = info_loopback_part(buffer, INFO_LOOPBACK_REMOTE);
    uint8_t *local  = info_loopback_part(buffer, is_put ? INFO_LOOPBACK_SOURCE :
                                                          INFO_LOOPBACK_RESULT);
    size_t limit  = is_put ? attr->cap.put.max_zcopy : attr->cap.get.max_zcopy;
    uct_iov_t iov = {.buffer = local,
                     .length = ucs_min(limit, INFO_LOOPBACK_LENGTH),
                     .memh   = buffer->memh,
                     .count  = 1};
    ucs_status_t status;

    test->step = is_put ? "a put" : "a get";
    info_loopback_fill(is_put ? local : remote, iov.length, 0);
    info_loopback_fill(is_put ? remote : local, iov.length, UINT8_MAX);

    do {
        status = (is_put ? uct_ep_put_zcopy :
                           uct_ep_get_zcopy)(test->pair.ep, &iov, 1,
                                             (uintptr_t)remote,
                                             buffer->rkey.rkey, NULL);
    } while (info_loopback_waits(test, &status));

    if (UCS_STATUS_IS_ERR(status)) {
        return status;
    }

    do {
        status = uct_ep_flush(test->pair.ep, 0, NULL);
        status = (status == UCS_INPROGRESS) ? UCS_ERR_NO_RESOURCE : status;
    } while (info_loopback_waits(test, &status));

    if (status == UCS_OK) {
        info_loopback_verify(test, is_put ? remote : local, iov.length);
    }

    return status;
}

static ucs_status_t info_loopback_transfer(info_loopback_t *test)
{
    static const uct_alloc_method_t methods[] = {UCT_ALLOC_METHOD_HEAP,
                                                 UCT_ALLOC_METHOD_MD};
    ucs_status_t status                       = info_loopback_send(test);
    unsigned i;

    for (i = 0; (i < ucs_static_array_size(methods)) && (status == UCS_OK);
         ++i) {
        test->step = "allocating buffers";
        status     = info_loopback_alloc(&test->pair, methods[i],
                                         &test->buffers[i]);
        if (status == UCS_OK) {
            status = info_loopback_move(test, &test->buffers[i], 1);
        }

        if (status == UCS_OK) {
            status = info_loopback_move(test, &test->buffers[i], 0);
        }
    }

    return status;
}

size_t info_loopback_run(uct_component_h component, const char *device,
                         const char *port, const char *transport,
                         unsigned timeout)
{
    info_loopback_t test = {.step = "opening"};
    unsigned mark        = info_findings_mark();
    ucs_status_t status;
    unsigned i;

    status = info_pair_open(&test.pair, component, device, port, transport);
    if (status == UCS_OK) {
        test.deadline = uct_ccbuf_now() + (timeout * 1000ul * UCT_CCBUF_MSEC);
        status        = info_loopback_transfer(&test);
    }

    if (test.is_wrong) {
        info_error("%s on %s: the loopback transfer delivered wrong data; do "
                   "not use this device",
                   transport, port);
    } else if ((status == UCS_ERR_TIMED_OUT) &&
               !info_findings_has_error(mark)) {
        info_error("%s on %s: %s did not arrive in %u s; check the port's "
                   "partition and GID, or raise --timeout",
                   transport, port, test.step, timeout);
    } else if ((status != UCS_OK) && !info_findings_has_error(mark)) {
        info_error("%s on %s: %s failed: %s", transport, port, test.step,
                   ucs_status_string(status));
    }

    info_pair_disconnect(&test.pair);
    for (i = 0; i < ucs_static_array_size(test.buffers); ++i) {
        info_loopback_free(&test.pair, &test.buffers[i]);
    }

    info_pair_close(&test.pair);
    return info_findings_has_error(mark) ? 0 : test.checked;
}
