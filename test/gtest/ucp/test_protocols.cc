/* SPDX-License-Identifier: BSD-3-Clause */

/* Which protocol UCP chooses from our costs, at every size */

#include "ucp_test.h"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <fstream>
#include <regex>
#include <set>
#include <sstream>

namespace ccbuf {

/* What is printed while it exists. gtest's own capture must write in /tmp. */
class captured_stdout {
public:
    captured_stdout()
    {
        fflush(stdout);
        dup2(m_file, STDOUT_FILENO);
    }

    ~captured_stdout()
    {
        restore();
        close(m_saved);
        close(m_file);
    }

    captured_stdout(const captured_stdout &)            = delete;
    captured_stdout &operator=(const captured_stdout &) = delete;

    std::string finish() const
    {
        std::ostringstream text;

        restore();
        text << std::ifstream("/proc/self/fd/" + std::to_string(m_file))
                        .rdbuf();
        return text.str();
    }

private:
    void restore() const
    {
        fflush(stdout);
        dup2(m_saved, STDOUT_FILENO);
    }

    const int m_saved = dup(STDOUT_FILENO);
    const int m_file  = memfd_create("stdout", MFD_CLOEXEC);
};

class test_protocols : public ucp_test {
protected:
    /* One line of what UCX_PROTO_INFO prints. SIZE_MAX stands for "inf". */
    struct choice {
        std::string operation;
        size_t largest;
        std::string protocol;

        bool is(const char *op) const
        {
            return operation.find(op) != std::string::npos;
        }

        bool uses(const char *words) const
        {
            return protocol.find(words) != std::string::npos;
        }
    };

    static std::vector<choice> parse(const std::string &text)
    {
        static const std::regex title(R"(\| (.*by ucp_.*[^ ]) +\|$)");
        static const std::regex row(R"(\| +(\d+\.\.)?(\d+|inf) \| ([^|]*)\|)");
        std::istringstream lines(text);
        std::vector<choice> choices;
        std::string operation;
        std::smatch match;

        for (std::string line; std::getline(lines, line);) {
            if (std::regex_search(line, match, title)) {
                operation = match[1];
            } else if (std::regex_search(line, match, row)) {
                choices.push_back(
                        {operation,
                         (match[2] == "inf") ? SIZE_MAX : std::stoul(match[2]),
                         match[3]});
            }
        }

        return choices;
    }

    /* UCP prints the table of an operation when it is first used */
    void use_each_operation(uint32_t flags)
    {
        bytes here(LARGEST), there(LARGEST);
        region local               = map(m_sender, here.data(), LARGEST);
        region remote              = map(m_receiver, there.data(), LARGEST);
        auto address               = reinterpret_cast<uintptr_t>(remote.data);
        ucp_request_param_t params = {};

        params.op_attr_mask = flags;
        params.memh         = local.memh;

        m_random.fill(here.data(), LARGEST);
        wait(ucp_put_nbx(m_sender.ep, here.data(), LARGEST, address,
                         remote.rkey, &params));
        flush(m_sender);
        EXPECT_TRUE(same_bytes(here, there));

        m_random.fill(there.data(), LARGEST);
        wait(ucp_get_nbx(m_sender.ep, here.data(), LARGEST, address,
                         remote.rkey, &params));
        EXPECT_TRUE(same_bytes(there, here));

        m_random.fill(here.data(), LARGEST);
        void *send = ucp_tag_send_nbx(m_sender.ep, here.data(), LARGEST, 1,
                                      &params);
        wait(ucp_tag_recv_nbx(m_receiver.worker, there.data(), LARGEST, 1,
                              UINT64_MAX, &NO_PARAMS));
        wait(send);
        EXPECT_TRUE(same_bytes(here, there));

        wait(ucp_am_send_nbx(m_sender.ep, 0, nullptr, 0, here.data(), 8,
                             &params));
        flush(m_sender);
        unmap(local);
        unmap(remote);
    }

    void check_choices(const settings &config, size_t seg_size)
    {
        constexpr uint32_t MULTI = UCP_OP_ATTR_FLAG_MULTI_SEND;
        constexpr uint32_t MEMH  = UCP_OP_ATTR_FIELD_MEMH;
        scoped_environment environment(
                {{"UCX_CCBUF_SEG_SIZE", std::to_string(seg_size)}});

        m_config = config;
        m_config.emplace_back("PROTO_INFO", "y");
        for (auto mode :
             {UCP_ERR_HANDLING_MODE_NONE, UCP_ERR_HANDLING_MODE_PEER}) {
            const captured_stdout tables;

            m_error_mode = mode;
            open(UCP_FEATURE_TAG | UCP_FEATURE_RMA | UCP_FEATURE_AM);
            ignore_messages();
            for (uint32_t flags : {0U, MULTI, MEMH, MULTI | MEMH}) {
                use_each_operation(flags);
            }

            close();
            check_tables(parse(tables.finish()), seg_size);
        }
    }

    void ignore_messages() const
    {
        ucp_am_handler_param_t params = {};

        params.field_mask = UCP_AM_HANDLER_PARAM_FIELD_ID |
                            UCP_AM_HANDLER_PARAM_FIELD_CB;
        params.cb = [](void *, const void *, size_t, void *, size_t,
                       const ucp_am_recv_param_t *) { return UCS_OK; };
        require_ok(ucp_worker_set_am_recv_handler(m_receiver.worker, &params));
    }

    void check_tables(const std::vector<choice> &choices, size_t seg_size) const
    {
        std::set<std::string> operations;

        for (const choice &c : choices) {
            SCOPED_TRACE(c.operation + " up to " + std::to_string(c.largest) +
                         ": " + c.protocol);
            bool is_rma = c.is("ucp_get") || c.is("ucp_put");

            operations.insert(c.operation);
            if (c.is("ucp_get") && !c.uses("zero-copy")) {
                EXPECT_LE(c.largest, seg_size)
                        << "a get in several buffered fragments";
            }

            /* It would wait for the target's progress calls */
            EXPECT_FALSE(is_rma && c.uses("emulation"));

            /* UCP expects copies to return sooner than a crowded port would */
            if (m_is_crowded && c.is("fast-completion")) {
                continue;
            }

            if ((c.largest > 256 * KIB) && is_rma) {
                EXPECT_TRUE(c.uses("zero-copy"));
            } else if ((c.largest > MIB) && GetParam().has_writes()) {
                EXPECT_TRUE(c.uses("zero-copy read") ||
                            c.uses("write to remote"));
            }
        }

        for (const char *name :
             {"ucp_get", "ucp_put", "ucp_tag_send", "ucp_am_send"}) {
            for (const char *flag : {"* ", "*(multi)"}) {
                EXPECT_TRUE(std::any_of(operations.begin(), operations.end(),
                                        [&](const std::string &title) {
                                            return title.find(
                                                           std::string(name) +
                                                           flag) !=
                                                   std::string::npos;
                                        }))
                        << "no table for " << name << flag;
            }
        }
    }

    static constexpr size_t SEG_SIZE = 8256;

    bool m_is_crowded = false;
};

TEST_P(test_protocols, by_default)
{
    check_choices({}, SEG_SIZE);
}

TEST_P(test_protocols, with_many_ranks_on_one_port)
{
    m_is_crowded = true;
    check_choices({{"NUM_PPN", "128"}, {"NUM_EPS", "200"}}, SEG_SIZE);
}

TEST_P(test_protocols, with_fast_copies_and_no_registration_cache)
{
    check_choices({{"BCOPY_BW", "100GBps"}, {"RCACHE_ENABLE", "n"}}, SEG_SIZE);
}

TEST_P(test_protocols, with_pinned_buffers_on_a_plain_nic)
{
    CCBUF_NEEDS_DIRECT_RDMA();
    CCBUF_SKIP_UNLESS(!nic::is_bounce(),
                      "needs a NIC that reaches private memory");
    check_choices({}, SEG_SIZE);
    for (const char *rate : {"2GBps", "15GBps", "80GBps"}) {
        SCOPED_TRACE(rate);
        scoped_environment environment({{"UCX_CCBUF_COPY_BW", rate}});

        check_choices({{"BCOPY_BW", "100GBps"}, {"RCACHE_ENABLE", "n"}},
                      SEG_SIZE);
    }

    m_is_crowded = true;
    check_choices({{"NUM_PPN", "128"}, {"NUM_EPS", "200"}}, SEG_SIZE);
}

/* Beyond what a measurement of this machine may give, on both sides */
TEST_P(test_protocols, with_any_copy_rate)
{
    for (const char *rate : {"2GBps", "80GBps"}) {
        SCOPED_TRACE(rate);
        scoped_environment environment({{"UCX_CCBUF_COPY_BW", rate}});

        check_choices({}, SEG_SIZE);
    }
}

TEST_P(test_protocols, with_the_least_and_the_largest_segments)
{
    check_choices({}, 256);
    check_choices({}, 64 * KIB);
}

TEST_P(test_protocols, an_abandoned_get_leaves_the_next_one_alone)
{
    m_error_mode = UCP_ERR_HANDLING_MODE_PEER;
    open(UCP_FEATURE_RMA);

    bytes first      = m_random.make_bytes(LARGEST),
          second     = m_random.make_bytes(LARGEST);
    region abandoned = map(m_receiver, first.data(), LARGEST);
    region healthy   = map(m_receiver, second.data(), LARGEST);

    for (size_t length : {9 * KIB, 14000UL, 100000UL, LARGEST}) {
        SCOPED_TRACE(length);
        bytes lost(length), received(length);
        ucp_ep_h ep     = connect_again();
        ucp_rkey_h rkey = unpack_key(abandoned, ep);
        auto get = [](ucp_ep_h from, bytes &to, size_t size, const region &r,
                      ucp_rkey_h key) {
            return ucp_get_nbx(from, to.data(), size,
                               reinterpret_cast<uintptr_t>(r.data), key,
                               &NO_PARAMS);
        };
        std::vector<void *> requests(200);

        /* Enough of them that one is cut off in its middle */
        wait(get(ep, lost, 8, abandoned, rkey));
        for (void *&request : requests) {
            request = get(ep, lost, length, abandoned, rkey);
        }

        ucp_request_param_t force = {};
        force.op_attr_mask        = UCP_OP_ATTR_FIELD_FLAGS;
        force.flags               = UCP_EP_CLOSE_FLAG_FORCE;
        void *closing             = ucp_ep_close_nbx(ep, &force);

        /* Those that UCP has completed are free for the next get to reuse */
        for (auto request = requests.rbegin(); request != requests.rend();
             ++request) {
            if (UCS_PTR_IS_PTR(*request)) {
                ucp_request_free(*request);
            }
        }

        wait(get(m_sender.ep, received, length, healthy, healthy.rkey));
        EXPECT_TRUE(same_bytes(received, second.data(), length));
        wait(closing);
        ucp_rkey_destroy(rkey);
    }

    unmap(abandoned);
    unmap(healthy);
}

CCBUF_INSTANTIATE_ON(test_protocols, mode_variants());

} // namespace ccbuf
