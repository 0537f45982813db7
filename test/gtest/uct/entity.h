/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * One party to a test, with a domain, a worker and an iface of its own. It
 * records the active messages and endpoint errors that it is handed, and
 * checks that they are delivered from its progress only.
 */

#ifndef CCBUF_TEST_ENTITY_H
#define CCBUF_TEST_ENTITY_H

#include "domain.h"

#include <common/child.h>

#include <deque>

namespace ccbuf {

class entity;

struct iface_address {
    bytes device;
    bytes iface;

    void send(const channel &line) const;
    static iface_address receive(const channel &line);
};

struct endpoint {
    entity &owner;
    uct_ep_h handle;
    std::vector<ucs_status_t> errors; /* One per call of the error handler */

    void destroy();
};

struct message {
    uint8_t id;
    bytes data;
};

class entity : public domain {
public:
    /* Iface settings are named without their prefix */
    entity(const variant &v, const settings &config);
    ~entity();

    ucs_status_t open_iface(const settings &config);
    void close_iface();
    void destroy_endpoints();

    uct_iface_h iface() const;
    const uct_iface_attr_t &attr() const;
    iface_address address() const;
    int event_fd() const;

    endpoint &connect(const iface_address &peer);
    endpoint &connect(const entity &peer);

    /* One turn of this party's main loop, as the members below shape it */
    unsigned progress();

    /* It has just sent, so it looks for work again before it sleeps */
    void wake();

    bool paused       = false;
    unsigned slowdown = 1; /* Takes one turn in this many */
    unsigned sleep_on = 0; /* If set, runs only when these events wake it */

    /* For the next open_iface() */
    std::function<void(uct_iface_params_t &)> adjust_params;

    std::deque<message> inbox;
    std::function<void(const message &)> on_message;

private:
    struct handler_arg {
        entity *self;
        uint8_t id;
    };

    static ucs_status_t
    handle_message(void *arg, void *data, size_t length, unsigned flags);
    static ucs_status_t
    handle_error(void *arg, uct_ep_h ep, ucs_status_t status);
    std::string device_name() const;

    variant m_variant;
    ucs_async_context_t *m_async          = nullptr;
    uct_worker_h m_worker                 = nullptr;
    uct_iface_h m_iface                   = nullptr;
    uct_iface_attr_t m_attr               = {};
    handler_arg m_handlers[UCT_AM_ID_MAX] = {};
    std::deque<endpoint> m_endpoints;
    unsigned m_turn    = 0;
    bool m_asleep      = false;
    bool m_in_progress = false;
};

} // namespace ccbuf

#endif
