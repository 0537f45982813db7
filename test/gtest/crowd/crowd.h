/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * Many UCP workers of one context, on malloc'ed memory. The variant's transport
 * is the one setting, unless a test gives more.
 */

#ifndef CCBUF_TEST_CROWD_H
#define CCBUF_TEST_CROWD_H

#include <common/test.h>
#include <ucp/api/ucp.h>

#include <deque>

namespace ccbuf {

/* For the peers of a test that has thousands: each then takes a third of the
 * memory */
inline const settings SMALL_IFACES = {{"UCX_RC_CCBUF_MAX_CONNECTIONS", "2"}};

/* What it takes to reach a worker, and the memory of its crowd */
struct contact {
    bytes address;
    bytes key;
    uint64_t memory;

    void send(const channel &line) const;
    static contact receive(const channel &line);
};

/* From one worker to another */
struct connection {
    ucp_worker_h worker;
    ucp_ep_h ep;
    ucp_rkey_h key;
    uint64_t memory;

    ucs_status_ptr_t send(const bytes &data, ucp_tag_t tag) const;
    ucs_status_ptr_t put(const bytes &data, size_t offset = 0) const;
    ucs_status_ptr_t get(bytes &data, size_t offset = 0) const;
    ucs_status_ptr_t flush() const;
};

ucs_status_ptr_t receive(ucp_worker_h worker, bytes &data, ucp_tag_t tag);

/* Whether the call has ended, which it must do well. If so, its request is
 * freed and set to null. */
bool has_ended(ucs_status_ptr_t &request, site at = site());

class crowd {
public:
    /* Peers may put into, and get from, `memory_size` bytes */
    crowd(const variant &v, size_t count, size_t memory_size = KIB,
          const settings &environment = {});
    ~crowd();
    crowd(const crowd &)            = delete;
    crowd &operator=(const crowd &) = delete;

    contact contact_of(size_t worker) const;
    connection &connect(size_t worker, const contact &peer);

    /* Gives each worker one turn */
    unsigned progress() const;

    std::vector<ucp_worker_h> workers;
    bytes memory;

private:
    ucp_context_h m_context = nullptr;
    ucp_mem_h m_memh        = nullptr;
    std::deque<connection> m_connections;
};

/* It drives all crowds that it has made */
class crowd_test : public test {
protected:
    crowd &add_crowd(size_t count, size_t memory_size = KIB,
                     const settings &environment = {});

    void progress();
    void wait_until(const condition &done, site at = site());
    void wait(ucs_status_ptr_t request, site at = site());

    /* Makes progress until the other process has written */
    void await(const channel &line);

    /* Moves fresh data each way, and compares it */
    void
    check_put_and_get(const connection &to, size_t length, size_t offset = 0);

private:
    std::deque<crowd> m_crowds;
    unsigned m_idle_turns = 0;
};

} // namespace ccbuf

#endif
