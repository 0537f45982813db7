/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * A whole life of two parties, lived again and again with one more call failing
 * each time. It must end in right data or a reported error, and leave nothing.
 */

#include "failing_calls.h"
#include "survival_test.h"

#include <sched.h>
#include <ucs/async/async_fwd.h>

#include <set>

namespace ccbuf {

namespace {

/* Several chunks of staging, and too long for a frame */
constexpr size_t LENGTH = 20 * KIB;

/* Ends a life early. The fixtures' helpers would fail the test instead. */
struct refusal {};

void check(ucs_status_t status)
{
    if (UCS_STATUS_IS_ERR(status)) {
        throw refusal();
    }
}

class life {
public:
    /* `owner` is only there for operations to wake */
    life(variant v, settings config, entity &owner) :
        m_variant(std::move(v)), m_config(std::move(config)),
        m_ep{owner, nullptr, {}}
    {
    }

    ~life()
    {
        for (; !m_undo.empty(); m_undo.pop_back()) {
            m_undo.back()();
        }

        for (const operation &op : m_operations) {
            EXPECT_NE(UCS_INPROGRESS, op.status()) << "it never completed";
            op.check_completion_count();
        }
    }

    life(const life &)            = delete;
    life &operator=(const life &) = delete;

    /* Returns whether all went well */
    bool live(random_source &random)
    {
        try {
            open(m_from);
            open(m_to);
            connect();
            for (const span &local : m_from.buffers) {
                send(local, random);
                for (const span &remote : m_to.buffers) {
                    access(local, remote, random);
                }
            }
            return true;
        } catch (const refusal &) {
            return false;
        }
    }

private:
    struct party {
        uct_md_h md;
        uct_worker_h worker;
        uct_iface_h iface;
        span_list buffers;
        std::optional<bytes> received;
        unsigned errors;
    };

    void add_buffer(party &p, void *address, uct_mem_h memh)
    {
        uct_rkey_bundle_t key;
        uint8_t packed[256];

        require_ok(uct_md_mkey_pack(p.md, memh, packed));
        check(uct_rkey_unpack(component(), packed, &key));
        m_undo.emplace_back([key] { uct_rkey_release(component(), &key); });
        p.buffers.push_back(
                {static_cast<uint8_t *>(address), LENGTH, memh, key.rkey});
    }

    void open_memory(party &p)
    {
        uct_alloc_method_t how        = UCT_ALLOC_METHOD_MD;
        uct_mem_alloc_params_t params = {};
        uct_allocated_memory_t mem;
        uct_mem_h memh;

        params.field_mask = UCT_MEM_ALLOC_PARAM_FIELD_FLAGS |
                            UCT_MEM_ALLOC_PARAM_FIELD_MDS |
                            UCT_MEM_ALLOC_PARAM_FIELD_MEM_TYPE;
        params.flags     = UCT_MD_MEM_ACCESS_ALL;
        params.mem_type  = UCS_MEMORY_TYPE_HOST;
        params.mds.mds   = &p.md;
        params.mds.count = 1;
        check(uct_mem_alloc(LENGTH, &how, 1, &params, &mem));
        m_undo.emplace_back([mem] { EXPECT_EQ(UCS_OK, uct_mem_free(&mem)); });

        for (void *address :
             {mem.address,
              static_cast<void *>(m_private.emplace_back(LENGTH).data())}) {
            check(uct_md_mem_reg(p.md, address, LENGTH, UCT_MD_MEM_ACCESS_ALL,
                                 &memh));
            m_undo.emplace_back([&p, memh] {
                EXPECT_EQ(UCS_OK, uct_md_mem_dereg(p.md, memh));
            });
            add_buffer(p, address, memh);
        }
    }

    static std::string first_device(const party &p)
    {
        uct_tl_resource_desc_t *resources;
        std::string name;
        unsigned count;

        check(uct_md_query_tl_resources(p.md, &resources, &count));
        if (count > 0) {
            name = resources[0].dev_name;
        }

        uct_release_tl_resource_list(resources);
        return name;
    }

    void open_iface(party &p)
    {
        const std::string device  = first_device(p);
        uct_iface_params_t params = {};
        uct_iface_config_t *config;

        params.field_mask = UCT_IFACE_PARAM_FIELD_OPEN_MODE |
                            UCT_IFACE_PARAM_FIELD_DEVICE |
                            UCT_IFACE_PARAM_FIELD_ERR_HANDLER |
                            UCT_IFACE_PARAM_FIELD_ERR_HANDLER_ARG;
        params.open_mode            = UCT_IFACE_OPEN_MODE_DEVICE;
        params.mode.device.tl_name  = m_variant.transport.c_str();
        params.mode.device.dev_name = device.c_str();
        params.err_handler_arg      = &p;
        params.err_handler          = [](void *arg, uct_ep_h, ucs_status_t) {
            EXPECT_EQ(1U, ++static_cast<party *>(arg)->errors);
            return UCS_OK;
        };

        require_ok(uct_md_iface_config_read(p.md, params.mode.device.tl_name,
                                            nullptr, nullptr, &config));
        for (const auto &[name, value] : m_config) {
            require_ok(uct_config_modify(
                    config, (m_variant.config_prefix() + name).c_str(),
                    value.c_str()));
        }

        ucs_status_t status = uct_iface_open(p.md, p.worker, &params, config,
                                             &p.iface);
        uct_config_release(config);
        check(status);
        m_undo.emplace_back([&p] { uct_iface_close(p.iface); });

        uct_iface_set_am_handler(
                p.iface, 0,
                [](void *arg, void *data, size_t length, unsigned) {
                    const auto *start = static_cast<uint8_t *>(data);

                    static_cast<party *>(arg)->received.emplace(start,
                                                                start + length);
                    return UCS_OK;
                },
                &p, 0);
        uct_iface_progress_enable(p.iface,
                                  UCT_PROGRESS_SEND | UCT_PROGRESS_RECV);
    }

    void open(party &p)
    {
        ucs_async_context_t *async;

        check(domain::open({{"BACKEND", m_variant.backend}}, &p.md));
        m_undo.emplace_back([&p] { uct_md_close(p.md); });
        require_ok(ucs_async_context_create(UCS_ASYNC_MODE_THREAD_SPINLOCK,
                                            &async));
        require_ok(uct_worker_create(async, UCS_THREAD_MODE_SINGLE, &p.worker));
        m_undo.emplace_back([&p, async] {
            uct_worker_destroy(p.worker);
            ucs_async_context_destroy(async);
        });
        open_memory(p);
        open_iface(p);
    }

    void connect()
    {
        uint8_t device[256], iface[256];
        auto *device_addr      = reinterpret_cast<uct_device_addr_t *>(device);
        auto *iface_addr       = reinterpret_cast<uct_iface_addr_t *>(iface);
        uct_ep_params_t params = {};

        require_ok(uct_iface_get_device_address(m_to.iface, device_addr));
        require_ok(uct_iface_get_address(m_to.iface, iface_addr));
        params.field_mask = UCT_EP_PARAM_FIELD_IFACE |
                            UCT_EP_PARAM_FIELD_DEV_ADDR |
                            UCT_EP_PARAM_FIELD_IFACE_ADDR;
        params.iface      = m_from.iface;
        params.dev_addr   = device_addr;
        params.iface_addr = iface_addr;
        check(uct_ep_create(&params, &m_ep.handle));
        m_undo.emplace_back([this] { m_ep.destroy(); });
    }

    void wait_until(const condition &done) const
    {
        poll_until([&] {
            if (done()) {
                return true;
            }

            if (uct_worker_progress(m_from.worker) +
                        uct_worker_progress(m_to.worker) ==
                0) {
                sched_yield();
            }
            return false;
        });
    }

    const operation &run(const operation &op)
    {
        operation &kept = m_operations.emplace_back(op);

        wait_until([&] { return kept.start(m_ep) != UCS_ERR_NO_RESOURCE; });
        wait_until([&] { return kept.done(); });
        check(kept.status());
        return kept;
    }

    static span part(const span &whole, method how, size_t most = LENGTH)
    {
        return whole.sub(0, (how == method::SHORT) ? 16 :
                            (how == method::BCOPY) ? (4 * KIB) :
                                                     most);
    }

    void send(const span &local, random_source &random)
    {
        for (method how : {method::SHORT, method::BCOPY, method::ZCOPY}) {
            span payload = part(local, how, 16 * KIB);
            bytes data   = payload.randomize(random);

            m_to.received.reset();
            run(operation::am(how, {payload}));
            wait_until([&] { return m_to.received || (m_from.errors > 0); });
            if (!m_to.received) {
                throw refusal();
            }

            EXPECT_TRUE(same_bytes(data, *m_to.received));
        }
    }

    void access(const span &local, const span &remote, random_source &random)
    {
        for (method how : {method::SHORT, method::BCOPY, method::ZCOPY}) {
            bytes data = part(local, how).randomize(random);

            run(operation::put(how, {part(local, how)}, remote));
            run(operation::ep_flush());
            EXPECT_TRUE(part(remote, how).holds(data));

            data = part(remote, how).randomize(random);
            run(operation::get(how, {part(local, how)}, remote));
            EXPECT_TRUE(part(local, how).holds(data));
        }

        for (size_t width : {4, 8}) {
            span word = remote.sub(8 * width, width);

            word.write(bytes(width));
            run(operation::atomic_post(UCT_ATOMIC_OP_ADD, word, 5));
            run(operation::ep_fence());
            EXPECT_EQ(5U,
                      run(operation::atomic_fetch(UCT_ATOMIC_OP_XOR, word, 3))
                              .fetched());
            EXPECT_EQ(6U, load_word(word.data, width));
        }
    }

    variant m_variant;
    settings m_config;
    party m_from = {}, m_to = {};
    endpoint m_ep;
    std::list<bytes> m_private;
    std::deque<operation> m_operations;
    std::vector<std::function<void()>> m_undo;
};

} // namespace

class test_sweep : public survival_test {
protected:
    void SetUp() override
    {
        survival_test::SetUp();
        CCBUF_NEEDS_SIMULATOR();
    }

    /* Returns the names of the calls that have failed */
    std::set<std::string> sweep(void (*fail)(uint64_t), const char *(*failed)())
    {
        settings config = {{"SEG_SIZE", "16k"}, {"LINGER", "5ms"}};
        entity &owner   = add_entity();
        std::set<std::string> names;
        uint64_t n, refusals = 0;

        if (GetParam().has_peer_queues()) {
            config.insert(config.end(),
                          {{"CHUNK_SIZE", "8k"}, {"MAX_CONNECTIONS", "2"}});
        } else {
            config.emplace_back("RX_BUFFERS", "32");
        }

        if (nic::is_efa()) {
            config.emplace_back("CHUNK_SIZE", "8k");
        }

        owner.close_iface();
        EXPECT_TRUE(life(GetParam(), config, owner).live(m_random));
        const std::string held = holdings();
        const int64_t mapped   = failing_calls::mapped_bytes();

        for (n = 1; !HasFailure(); ++n) {
            SCOPED_TRACE("call " + std::to_string(n));
            fail(n);
            bool is_well     = life(GetParam(), config, owner).live(m_random);
            const char *name = failed();

            fail(0);
            SCOPED_TRACE(testing::Message() << name);
            const log_tally::lines said = log_tally::take_complaints(true);
            EXPECT_TRUE(is_well || !said.empty()) << "a silent failure";
            for (const std::string &line : said) {
                EXPECT_FALSE(matches(line, "Success|not returned to mpool"))
                        << line;
            }

            EXPECT_EQ(held, holdings());
            EXPECT_EQ(mapped, failing_calls::mapped_bytes());
            if (name == nullptr) {
                EXPECT_TRUE(is_well);
                break;
            }

            names.emplace(name);
            refusals += is_well ? 0 : 1;
        }

        m_log.allow("");
        std::cout << n - 1 << " calls of " << names.size() << " kinds failed, "
                  << refusals << " of them for good\n";
        return names;
    }
};

TEST_P(test_sweep, kernel_calls)
{
    std::set<std::string> names =
            sweep([](uint64_t n) { simnic_fail_call(n, ENOMEM, nullptr); },
                  simnic_failed_call);

    EXPECT_EQ(nic::is_bounce(), names.count("heap_alloc") == 1);
    EXPECT_GE(names.size(), 10U);
}

TEST_P(test_sweep, library_calls)
{
    failing_calls redirected;
    std::set<std::string> names = sweep(failing_calls::fail,
                                        failing_calls::failed);

    for (const char *name : {"malloc", "calloc", "getentropy", "eventfd",
                             "timerfd_create", "ucs_mpool_chunk_malloc"}) {
        EXPECT_EQ(1U, names.count(name)) << name << " never failed";
    }
    EXPECT_EQ(GetParam().is_sealed(), names.count("EVP_MAC_final") == 1);
}

CCBUF_INSTANTIATE_ON(test_sweep, mode_variants());

} // namespace ccbuf
