/* SPDX-License-Identifier: BSD-3-Clause */

/* Memory as UCP's users hand it over: with any handle, and changing under a key
 */

#include "ucp_test.h"

#include <sys/mman.h>
#include <ucm/api/ucm.h>

#include <cstring>
#include <utility>

namespace ccbuf {

class test_ucp_memory : public ucp_test {
protected:
    void send_and_check(const void *from, void *to, size_t length,
                        ucp_mem_h send_memh    = nullptr,
                        ucp_mem_h receive_memh = nullptr)
    {
        auto with = [](ucp_mem_h memh) {
            ucp_request_param_t params = {};

            params.op_attr_mask = (memh != nullptr) ? UCP_OP_ATTR_FIELD_MEMH :
                                                      0;
            params.memh         = memh;
            return params;
        };
        ucp_request_param_t send_params    = with(send_memh),
                            receive_params = with(receive_memh);

        m_random.fill(to, length);
        void *receive = ucp_tag_recv_nbx(m_receiver.worker, to, length, 1,
                                         UINT64_MAX, &receive_params);
        void *send    = ucp_tag_send_nbx(m_sender.ep, from, length, 1,
                                         &send_params);
        wait(receive);
        wait(send);
        EXPECT_EQ(0, memcmp(from, to, length));
    }

    /* Each earlier use leaves a handle with other rights in UCP's cache */
    void check_mapped_sends(uint64_t features)
    {
        open(features);
        for (size_t earlier : {0UL, 4 * KIB, LARGEST}) {
            for (bool is_allocated : {false, true}) {
                SCOPED_TRACE(testing::Message()
                             << "used before for " << earlier << ", allocated "
                             << is_allocated);
                bytes here(LARGEST), there(LARGEST);

                send_and_check(here.data(), there.data(), earlier);
                region from = map(m_sender,
                                  is_allocated ? nullptr : here.data(),
                                  LARGEST);
                region to   = map(m_receiver,
                                is_allocated ? nullptr : there.data(), LARGEST);

                m_random.fill(from.data, LARGEST);
                send_and_check(from.data, to.data, LARGEST, from.memh, to.memh);
                unmap(from);
                unmap(to);
                drop_from_cache(here);
                drop_from_cache(there);
            }
        }

        close();
    }

    static void drop_from_cache(bytes &buffer)
    {
        ucm_vm_munmap(buffer.data(), buffer.size());
    }
};

TEST_P(test_ucp_memory, a_handle_serves_a_rendezvous_whatever_the_features)
{
    for (const char *scheme : {"get_zcopy", "put_zcopy"}) {
        for (uint64_t more :
             {0UL, uint64_t(UCP_FEATURE_AMO64), uint64_t(UCP_FEATURE_RMA)}) {
            SCOPED_TRACE(testing::Message() << scheme << ", features " << more);
            m_config = {{"RNDV_SCHEME", scheme}, {"RNDV_THRESH", "64k"}};
            check_mapped_sends(UCP_FEATURE_TAG | more);
        }
    }
}

TEST_P(test_ucp_memory, a_buffer_that_was_received_into_can_be_mapped_and_sent)
{
    bytes here = m_random.make_bytes(LARGEST), there(LARGEST);

    m_config = {{"RNDV_THRESH", "64k"}};
    open(UCP_FEATURE_TAG);
    send_and_check(here.data(), there.data(), LARGEST);

    std::swap(m_sender, m_receiver);
    region from = map(m_sender, there.data(), LARGEST);
    send_and_check(there.data(), here.data(), LARGEST, from.memh);
    unmap(from);
}

TEST_P(test_ucp_memory, the_old_protocols_put_a_rendezvous)
{
    bytes here = m_random.make_bytes(LARGEST), there(LARGEST);

    m_config = {{"PROTO_ENABLE", "n"},
                {"RNDV_SCHEME", "put_zcopy"},
                {"RNDV_THRESH", "64k"}};
    open(UCP_FEATURE_TAG);
    send_and_check(here.data(), there.data(), LARGEST);
}

TEST_P(test_ucp_memory, read_only_memory_is_sent_and_read_but_not_written)
{
    auto *data = static_cast<uint8_t *>(
            mmap(nullptr, LARGEST, PROT_READ | PROT_WRITE,
                 MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
    auto address = reinterpret_cast<uintptr_t>(data);
    bytes other(LARGEST);

    m_random.fill(data, LARGEST);
    ASSERT_EQ(0, mprotect(data, LARGEST, PROT_READ));
    m_error_mode = UCP_ERR_HANDLING_MODE_PEER;
    open(UCP_FEATURE_TAG | UCP_FEATURE_RMA);
    send_and_check(data, other.data(), LARGEST);

    region remote = map(m_receiver, data, LARGEST);
    other.assign(LARGEST, 0);
    wait(ucp_get_nbx(m_sender.ep, other.data(), LARGEST, address, remote.rkey,
                     &NO_PARAMS));
    EXPECT_TRUE(same_bytes(other, data, LARGEST));

    EXPECT_EQ(UCS_ERR_CONNECTION_RESET,
              outcome(ucp_put_nbx(m_sender.ep, other.data(), LARGEST, address,
                                  remote.rkey, &NO_PARAMS)));
    m_log.expect("refused a put: .* protected");
    poll_until([&] {
        progress();
        return !m_errors.empty();
    });
    unmap(remote);
    close_by_force(std::exchange(m_sender.ep, nullptr));
    munmap(data, LARGEST);
}

/* NIXL does this when it aborts a batch */
TEST_P(test_ucp_memory, a_key_that_is_destroyed_under_queued_gets_is_not_used)
{
    bytes there = m_random.make_bytes(64 * KIB), here(there.size());
    std::vector<void *> requests(1000);
    size_t refused = 0;

    open(UCP_FEATURE_RMA);
    region remote   = map(m_receiver, there.data(), there.size());
    ucp_rkey_h rkey = unpack_key(remote, m_sender.ep);

    flush(m_sender);
    for (void *&request : requests) {
        request = ucp_get_nbx(m_sender.ep, here.data(), here.size(),
                              reinterpret_cast<uintptr_t>(remote.data), rkey,
                              &NO_PARAMS);
    }

    ucp_rkey_destroy(rkey);
    for (void *request : requests) {
        ucs_status_t status = outcome(request);

        EXPECT_TRUE((status == UCS_OK) || (status == UCS_ERR_INVALID_PARAM))
                << ucs_status_string(status);
        refused += (status != UCS_OK) ? 1 : 0;
    }

    EXPECT_GT(refused, 0U);
    m_log.expect("its remote key was destroyed while it was queued");
    unmap(remote);
}

CCBUF_INSTANTIATE_ON(test_ucp_memory, mode_variants());

} // namespace ccbuf
