/* SPDX-License-Identifier: BSD-3-Clause */

/* What runs out is named in one line, with its remedy, and nothing leaks */

#include "survival_test.h"

#include <fcntl.h>

#include <array>
#include <atomic>

namespace ccbuf {

namespace {

constexpr rlim_t FEW_DESCRIPTORS = 256;

/* Leaves the process this many descriptors to open */
class descriptor_shortage {
public:
    explicit descriptor_shortage(size_t spare)
    {
        for (int fd; (fd = open("/", O_PATH | O_CLOEXEC)) >= 0;) {
            m_taken.push_back(fd);
        }

        give_back(spare);
    }

    ~descriptor_shortage()
    {
        give_back(m_taken.size());
    }

    descriptor_shortage(const descriptor_shortage &)            = delete;
    descriptor_shortage &operator=(const descriptor_shortage &) = delete;

private:
    void give_back(size_t count)
    {
        for (; count > 0; --count) {
            close(m_taken.back());
            m_taken.pop_back();
        }
    }

    scoped_rlimit m_limit = {RLIMIT_NOFILE, FEW_DESCRIPTORS};
    std::vector<int> m_taken;
};

simnic_objects_t objects()
{
    simnic_objects_t result;

    simnic_objects_get(&result);
    return result;
}

} // namespace

class test_limits : public survival_test {
protected:
    void SetUp() override
    {
        survival_test::SetUp();
        CCBUF_NEEDS_SIMULATOR();

        /* What the libraries keep after their first use is no leak */
        entity(GetParam(), {}).close_iface();
        m_holdings = holdings();

        /* Each test checks the module's lines; UCX adds its own to them */
        m_log.allow("");
    }

    void TearDown() override
    {
        if (!IsSkipped()) {
            EXPECT_EQ(m_holdings, holdings());
            EXPECT_EQ(log_tally::lines(), log_tally::take_complaints());
        }
    }

    /* Opens an iface with ever more room, so that each step runs out in turn */
    static void check_opening(
            const std::function<ucs_status_t(entity &, size_t)> &open_with_room,
            const std::string &pattern)
    {
        size_t room = 0;

        for (;; ++room) {
            SCOPED_TRACE("room: " + std::to_string(room));
            entity e(GetParam(), {});

            /* A domain that closes makes the process give its slabs back */
            e.close_iface();
            domain(GetParam()).md();
            if (open_with_room(e, room) == UCS_OK) {
                break;
            }

            log_tally::expect_one(pattern);
            ASSERT_LT(room, 64U);
        }

        EXPECT_GT(room, 0U);
    }

    static void check_allocating(const domain &d, const std::string &pattern)
    {
        const unsigned probe = UCT_MD_MEM_ACCESS_ALL |
                               UCT_MD_MEM_FLAG_HIDE_ERRORS;
        uct_allocated_memory_t mem;

        EXPECT_EQ(UCS_ERR_NO_MEMORY, d.mem_alloc(32 * MIB, &mem, probe));
        EXPECT_EQ(log_tally::lines(), log_tally::take_complaints());
        EXPECT_EQ(UCS_ERR_NO_MEMORY, d.mem_alloc(32 * MIB, &mem));
        log_tally::expect_one(pattern);
    }

    static void check_heap_cause(int error, const std::string &pattern)
    {
        scoped_nic_limits limits({0, 0, 0, error});
        uct_md_h md;

        EXPECT_EQ(UCS_ERR_NO_DEVICE, domain::open({}, &md));
        log_tally::expect_one("ibv_alloc_parent_domain.*" + pattern);

        scoped_environment others(settings{{"UCX_TLS", "tcp,self"}});
        EXPECT_EQ(UCS_ERR_NO_DEVICE, domain::open({}, &md));
        EXPECT_EQ(log_tally::lines(), log_tally::take_complaints(true));
    }

    /* `limit` leaves room for some of the peers' queue pairs, but not for all
     * at once */
    template <typename limit_maker> void check_all_to_all(limit_maker limit)
    {
        cluster c(GetParam());
        std::vector<std::pair<endpoint *, operation *>> sends;
        std::array<entity *, 5> all;


        for (entity *&e : all) {
            e = &c.add_entity();
        }

        for (entity *from : all) {
            for (entity *to : all) {
                sends.emplace_back(&from->connect(*to),
                                   &c.keep(operation::atomic_fetch(
                                           UCT_ATOMIC_OP_ADD,
                                           to->alloc(memory::PRIVATE, 8), 1)));
            }
        }

        const auto limited = limit();
        c.wait_until([&] {
            bool is_done = true;

            for (auto [ep, op] : sends) {
                if (op->status() == UCS_ERR_NO_RESOURCE) {
                    op->start(*ep);
                }
                is_done = is_done && op->done();
            }
            return is_done;
        });

        c.settle();
        for (auto [ep, op] : sends) {
            EXPECT_EQ(UCS_OK, op->status());
            EXPECT_EQ(0U, op->fetched());
            EXPECT_TRUE(ep->errors.empty());
        }
    }

private:
    std::string m_holdings;
};

TEST_P(test_limits, descriptors_for_an_iface)
{
    /* It keeps the threads, whose descriptors are made only once */
    entity first(GetParam(), {});

    check_opening(
            [](entity &e, size_t room) {
                descriptor_shortage shortage(room);
                return e.open_iface({});
            },
            "failed.*limit of 256 open files.*ulimit -n");
}

TEST_P(test_limits, descriptors_for_a_domain)
{
    ucs_status_t status = UCS_ERR_LAST;
    uct_md_h md;

    for (size_t room = 0; (status != UCS_OK) && (room < 16); ++room) {
        descriptor_shortage shortage(room);

        if ((status = domain::open({}, &md)) != UCS_OK) {
            log_tally::expect_one("failed.*limit of 256 open files.*ulimit -n");
        }
    }

    require_ok(status);
    uct_md_close(md);
}

TEST_P(test_limits, the_cap)
{
    const std::string pattern = "limit is 8388608; raise UCX_CCBUF_MAX_SHARED";
    scoped_environment cap(settings{{"UCX_CCBUF_MAX_SHARED", "8m"}});

    check_allocating(domain(GetParam()), pattern);
    check_opening(
            [](entity &e, size_t room) {
                e.alloc(memory::SHARED, (8 * MIB) - (room * 512 * KIB) - KIB);
                return e.open_iface({});
            },
            pattern);
}

TEST_P(test_limits, the_heap)
{
    CCBUF_NEEDS_SHARED_TRACKING();
    check_opening(
            [](entity &e, size_t room) {
                scoped_nic_limits limits({0, (room + 1) * 256 * KIB, 0, 0});
                return e.open_iface({});
            },
            "failed.*(ran|run) out.*run fewer");

    domain d(GetParam());
    scoped_nic_limits limits({0, 16 * MIB, 0, 0});
    check_allocating(d, "ibv_alloc_buf.*shared heap ran out.*run fewer ranks");
}

TEST_P(test_limits, queue_pairs)
{
    CCBUF_NEEDS_UD();
    entity first(GetParam(), {});

    check_opening(
            [](entity &e, size_t room) {
                scoped_nic_limits limits({objects().qps + room, 0, 0, 0});
                return e.open_iface({});
            },
            "creating a queue pair failed.*queue pairs.*run fewer workers");
}

TEST_P(test_limits, locked_memory_on_a_plain_nic)
{
    CCBUF_SKIP_UNLESS(!nic::is_bounce(), "the heap's memory is not pinned");
    const std::string pattern = "failed.*limited to [0-9]+ KiB.*ulimit -l";
    scoped_nic_limits limits({0, 0, 1, 0});

    check_opening(
            [](entity &e, size_t room) {
                scoped_rlimit memlock(RLIMIT_MEMLOCK, room * 256 * KIB);
                return e.open_iface({});
            },
            pattern);

    domain d(GetParam());
    scoped_rlimit memlock(RLIMIT_MEMLOCK, 64 * KIB);
    check_allocating(d, pattern);
}

TEST_P(test_limits, each_cause_of_a_failed_parent_domain_has_its_message)
{
    CCBUF_NEEDS_SHARED_TRACKING();
    check_heap_cause(ENOENT, "is missing.*CONFIG_DMABUF_HEAPS");
    check_heap_cause(EACCES, "may not open.*udev");
    check_heap_cause(EOPNOTSUPP, "no shared memory support.*rdma-core");
}

TEST_P(test_limits, all_to_all_at_the_queue_pair_limit)
{
    check_all_to_all(
            [] { return scoped_nic_limits({objects().qps + 8, 0, 0, 0}); });
}

TEST_P(test_limits, all_to_all_at_the_descriptor_limit)
{
    CCBUF_NEEDS_SHARED_TRACKING();
    check_all_to_all([] { return descriptor_shortage(8); });
}

/* With room for one end only, the other waits for a link to close, but not for
 * ever */
TEST_P(test_limits, a_link_that_cannot_be_had_names_the_cause)
{
    CCBUF_NEEDS_PEER_QUEUES();

    /* Without UD no queue pair is in use yet, and a limit of 0 is none */
    for (unsigned room = nic::has_ud() ? 0 : 1; room <= 1; ++room) {
        SCOPED_TRACE("room: " + std::to_string(room));
        cluster c(GetParam());
        entity &from = c.add_entity(),
               &to   = c.add_entity({{"CONNECT_TIMEOUT", "400ms"}});
        endpoint &ep = from.connect(to);
        span word    = to.alloc(memory::PRIVATE, 8);
        scoped_nic_limits limits({objects().qps + room, 0, 0, 0});

        EXPECT_NE(UCS_OK,
                  c.attempt(ep,
                            operation::atomic_post(UCT_ATOMIC_OP_ADD, word, 1))
                          .status());
        c.wait_until([&] { return !ep.errors.empty(); });
        EXPECT_GT(log_tally::count("queue pairs"), 0U);
        for (const std::string &line : log_tally::take_complaints()) {
            EXPECT_PRED2(matches, line,
                         nic::has_ud() ? "ud_ccbuf" :
                                         "fewer workers|its log says why");
        }
    }
}

TEST_P(test_limits, a_port_comes_back_while_no_descriptor_is_left)
{
    CCBUF_NEEDS_PORT_EVENTS();
    entity e(GetParam(), {});
    descriptor_shortage shortage(0);

    log_catcher::catch_info();
    EXPECT_EQ(0, simnic_set_port_state("mlx5_0", 1, 0));
    wait_until([] { return log_tally::count("the port is down") > 0; });
    EXPECT_EQ(0, simnic_set_port_state("mlx5_0", 1, 1));
    wait_until([] { return log_tally::count("the port is back") > 0; });
}

CCBUF_INSTANTIATE_ON(test_limits, transport_variants());

class test_churn : public survival_test {
protected:
    /* Keeps no operation, so that none piles up */
    static void complete(cluster &c, endpoint &ep, operation op)
    {
        c.wait_until([&] { return op.start(ep) != UCS_ERR_NO_RESOURCE; });
        c.wait(op);
    }

    /* An iface of this size opens and closes fast */
    static settings small_iface()
    {
        settings config = smallest_settings();

        if (GetParam().has_peer_queues()) {
            config.emplace_back("MAX_CONNECTIONS", "2");
        }

        return config;
    }
};

TEST_P(test_churn, ten_thousand_endpoints_within_256_descriptors)
{
    const unsigned rounds = 100, endpoints = 100;
    scoped_rlimit limit(RLIMIT_NOFILE, FEW_DESCRIPTORS);
    entity &from = add_entity(), &to = add_entity();
    span word                       = to.alloc(memory::PRIVATE, 8);
    const unsigned idle_descriptors = count_descriptors();
    const uint64_t idle_bytes       = nic::counters().shared_bytes;

    /* All that may stay is a slab for the pools' growth, and for a while each
     * side's spare queue pair */
    const auto has_returned = [&](uint64_t spares) {
        return (spares <= 2) &&
               (count_descriptors() <= idle_descriptors + 1 + spares) &&
               (nic::counters().shared_bytes <=
                idle_bytes + MIB + (spares * 20 * KIB));
    };

    for (unsigned round = 0; round < rounds; ++round) {
        endpoint *last = nullptr;

        for (unsigned i = 0; i < endpoints; ++i) {
            last = &from.connect(to);
            complete(*this, *last,
                     operation::atomic_post(UCT_ATOMIC_OP_ADD, word, 1));
        }

        complete(*this, *last, operation::ep_flush());
        from.destroy_endpoints();
        wait_until([&] {
            return has_returned(nic::is_simulated() ? objects().reset_qps : 2);
        });
    }

    wait_until([&] { return has_returned(0); });
    EXPECT_EQ(rounds * endpoints, load_word(word.data, word.length));
}

TEST_P(test_churn, both_sides_send_flush_and_close_a_thousand_times)
{
    const unsigned rounds           = 1000;
    std::atomic<unsigned> opened[2] = {};
    std::vector<std::array<iface_address, 2>> addresses(rounds);

    run_threads(2, [&](unsigned self) {
        cluster c(GetParam());
        entity &e    = c.add_entity(small_iface());
        span payload = e.alloc(memory::PRIVATE, 100);

        for (unsigned round = 0; round < rounds; ++round) {
            addresses[round][self] = e.address();
            ++opened[self];
            c.wait_until([&] { return opened[1 - self] > round; });

            endpoint &ep = e.connect(addresses[round][1 - self]);
            payload.write(bytes(payload.length, round));
            complete(c, ep, operation::am(method::BCOPY, {payload}));
            complete(c, ep, operation::ep_flush());
            c.wait_until([&] { return e.inbox.size() > round; });
            EXPECT_TRUE(payload.holds(e.inbox.back().data));
            EXPECT_TRUE(ep.errors.empty());

            e.close_iface();
            require_ok(e.open_iface(small_iface()));
        }
    });
}

CCBUF_INSTANTIATE_ON(test_churn, transport_variants());

} // namespace ccbuf
