/* SPDX-License-Identifier: BSD-3-Clause */

/* The fixture of the UCT suites in which each party has a mode of its own */

#ifndef CCBUF_TEST_SEAL_TEST_H
#define CCBUF_TEST_SEAL_TEST_H

#include <common/sealing.h>
#include <uct/uct_test.h>

namespace ccbuf {

/* A base that comes first, so that the files outlive the entities */
struct seal_files {
    key_file m_key{key_line(0)};
    key_file m_other_key{key_line(1)};
};

class seal_test : protected seal_files, public uct_test {
protected:
    entity &add_party(const settings &variables)
    {
        scoped_environment environment(variables);

        return add_entity();
    }

    /* Between two new parties, and shown to work */
    endpoint &add_pair(const settings &variables, size_t length = BULK_SIZE)
    {
        entity &from = add_party(variables), &to = add_party(variables);
        endpoint &ep = from.connect(to);

        check_traffic(ep, to, length);
        return ep;
    }

    /* The status tells a refusal from a time-out */
    void expect_no_connection(entity &from, entity &to, const char *words,
                              site at = site())
    {
        span local  = from.alloc(memory::PRIVATE, KIB);
        span remote = to.alloc(memory::PRIVATE, KIB);
        size_t had  = to.inbox.size();

        local.randomize(m_random);
        for (const operation &op :
             {operation::am(method::BCOPY, {local}),
              operation::put(method::ZCOPY, {local}, remote)}) {
            endpoint &ep        = from.connect(to);
            ucs_status_t status = attempt(ep, op, at).status();

            ASSERT_TRUE(UCS_STATUS_IS_ERR(status)) << words;
            EXPECT_NE(UCS_ERR_ENDPOINT_TIMEOUT, status);
            wait_until([&] { return !ep.errors.empty(); }, at);
            m_log.expect(words, at);
            ep.destroy();
            settle();
        }

        EXPECT_EQ(had, to.inbox.size());
        EXPECT_TRUE(remote.holds(bytes(KIB)));
    }
};

} // namespace ccbuf

#endif
