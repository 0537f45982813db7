/* SPDX-License-Identifier: BSD-3-Clause */

/* The base of the UCT suites in which something breaks, open or sealed */

#ifndef CCBUF_TEST_SURVIVAL_TEST_H
#define CCBUF_TEST_SURVIVAL_TEST_H

#include "conditions.h"

#include <uct/uct_test.h>
#include <unistd.h>

namespace ccbuf {

class survival_test : public uct_test {
protected:
    /* An entity in a child, which gives a word of its private memory away */
    struct remote_peer {
        explicit remote_peer(entity &user);

        child process{settings{{"SIMNIC_REUSE_QPNS", "1"}}};
        pid_t pid;
        iface_address address;
        span word;
    };

    /* Work in flight. A get's buffer is overwritten when it completes. */
    struct workload {
        std::vector<operation *> operations;
        span_list destinations;
    };

    /* The child's side of remote_peer. Returns on the parent's word. */
    entity &be_the_peer()
    {
        const channel line = line_to_parent();
        entity &self       = add_entity();
        span word          = self.alloc(memory::PRIVATE, sizeof(uint64_t));

        send_word(line, getpid());
        self.address().send(line);
        send_word(line, word.address());
        line.send(self.pack_key(word.memh));
        line.receive();
        settle();
        return self;
    }

    /* Sealing leaves no shared memory to users */
    static std::vector<route> routes()
    {
        if (GetParam().is_sealed()) {
            return {{memory::PRIVATE, memory::PRIVATE}};
        }

        return {std::begin(ROUTES), std::end(ROUTES)};
    }

    void check_works(endpoint &ep, entity &to, size_t length = 20 * KIB)
    {
        for (route r : routes()) {
            SCOPED_TRACE(to_string(r));
            check_put_and_get(ep, ep.owner.alloc(r.local, length),
                              to.alloc(r.remote, length));
        }

        EXPECT_TRUE(ep.errors.empty());
    }

    /* A put and a get on each route, an atomic and a flush. None is awaited,
     * and those that find no resources are left out. */
    workload start_work(endpoint &ep, entity &to)
    {
        workload work;
        auto start = [&](const operation &op) {
            if (operation &kept = keep(op);
                kept.start(ep) != UCS_ERR_NO_RESOURCE) {
                work.operations.push_back(&kept);
                return true;
            }
            return false;
        };

        for (route r : routes()) {
            span local    = ep.owner.alloc(r.local, BULK_SIZE);
            span remote   = to.alloc(r.remote, BULK_SIZE);
            operation get = operation::get(method::ZCOPY, {local}, remote);

            get.on_done = [local] { local.write(bytes(BULK_SIZE, REUSED)); };
            start(operation::put(method::ZCOPY,
                                 {ep.owner.alloc(r.local, BULK_SIZE)}, remote));
            if (start(get)) {
                work.destinations.push_back(local);
            }
        }

        start(operation::atomic_fetch(UCT_ATOMIC_OP_ADD,
                                      to.alloc(memory::PRIVATE, 8), 1));
        start(operation::ep_flush());
        return work;
    }

    /* Waits until all of it has ended, well or not. Returns how much failed. */
    size_t finish(const workload &work)
    {
        size_t failed = 0;

        for (const operation *op : work.operations) {
            wait_until([&] { return op->done(); });
            failed += (op->status() != UCS_OK) ? 1 : 0;
        }

        settle();
        for (const span &destination : work.destinations) {
            EXPECT_TRUE(destination.holds(bytes(BULK_SIZE, REUSED)))
                    << "a buffer was written after its completion";
        }

        return failed;
    }

    void progress_for(double seconds)
    {
        const double end = now() + seconds;

        wait_until([&] { return now() >= end; });
    }

    log_tally m_tally;

private:
    static constexpr uint8_t REUSED = 0xee;
};

inline survival_test::remote_peer::remote_peer(entity &user) :
    pid(static_cast<pid_t>(receive_word(process.line()))),
    address(iface_address::receive(process.line()))
{
    word.data   = reinterpret_cast<uint8_t *>(receive_word(process.line()));
    word.length = sizeof(uint64_t);
    require_ok(user.unpack_key(process.line().receive(), &word.rkey));
}

} // namespace ccbuf

#endif
