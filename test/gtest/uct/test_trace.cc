/* SPDX-License-Identifier: BSD-3-Clause */

/* The trace at UCX's "data" level shows every frame, and nothing that its
 * reader could use */

#include "uct_test.h"

#include <ucs/config/global_opts.h>
#include <ucs/debug/log_def.h>

#include <cstdarg>
#include <cstring>
#include <mutex>

extern "C" {
#include <uct/ib/ccbuf/wire/rkey.h>
}

namespace ccbuf {

class test_trace : public uct_test {
protected:
    test_trace()
    {
        ucs_global_opts.log_component.log_level = UCS_LOG_LEVEL_TRACE_DATA;
        ucs_log_push_handler(catch_line);
    }

    ~test_trace() override
    {
        ucs_global_opts.log_component.log_level = UCS_LOG_LEVEL_WARN;
        ucs_log_pop_handler();
        s_text.clear();
    }

    static size_t count(const std::string &part)
    {
        const std::lock_guard<std::mutex> guard(s_lock);
        size_t found = 0;

        for (size_t at = 0; (at = s_text.find(part, at)) != std::string::npos;
             ++at) {
            ++found;
        }
        return found;
    }

    /* In decimal, in hex, or as its bytes in hex */
    static size_t count_number(uint64_t value)
    {
        char hex[32];

        snprintf(hex, sizeof(hex), "%lx", value);
        return count(std::to_string(value)) + count(hex) +
               count(to_hex(&value, sizeof(value)));
    }

private:
    static ucs_log_func_rc_t catch_line(const char *, unsigned, const char *,
                                        ucs_log_level_t level,
                                        const ucs_log_component_config_t *,
                                        const char *format, va_list args)
    {
        char line[1024];

        if (level <= UCS_LOG_LEVEL_WARN) {
            return UCS_LOG_FUNC_RC_CONTINUE;
        }

        vsnprintf(line, sizeof(line), format, args);
        const std::lock_guard<std::mutex> guard(s_lock);
        s_text.append(line).append("\n");
        return UCS_LOG_FUNC_RC_STOP;
    }

    static inline std::mutex s_lock;
    static inline std::string s_text;
};

TEST_P(test_trace, shows_each_frame_at_both_ends_but_no_payload_or_key)
{
    const uint64_t marker = 0x6b72616d6b72616d; /* "markmark" */
    entity &from = add_entity(), &to = add_entity();
    endpoint &ep      = from.connect(to);
    const span local  = from.alloc(memory::PRIVATE, BULK_SIZE),
               remote = to.alloc(memory::PRIVATE, BULK_SIZE);
    uct_ccbuf_packed_rkey_t key;

    for (size_t offset = 0; offset + sizeof(marker) <= local.length;
         offset += sizeof(marker)) {
        memcpy(local.data + offset, &marker, sizeof(marker));
    }

    for (int i = 0; i < 3; ++i) {
        post(ep, operation::am(method::SHORT, {local.sub(0, 16)}, 7));
    }
    post(ep, operation::put(method::SHORT, {local.sub(0, 24)}, remote));
    run(ep, operation::atomic_fetch(UCT_ATOMIC_OP_CSWAP, remote.sub(0, 8),
                                    marker, marker));
    run(ep, operation::put(method::ZCOPY, {local}, remote));
    run(ep, operation::get(method::ZCOPY, {local}, remote));
    settle();

    EXPECT_EQ(2 * 3U, count(" AM arg 0x7 payload 16 "));
    EXPECT_EQ(2U, count(" PUT arg 0x0 payload 24 "));
    EXPECT_EQ(2U, count(" ATOMIC "));
    EXPECT_GT(count(GetParam().has_reads() ? " GET_CHUNK " : " GET "), 0U);
    EXPECT_GT(count("TX HELLO"), 0U);
    EXPECT_GT(count("RX READY"), 0U);

    memcpy(&key, to.pack_key(remote.memh).data(), sizeof(key));
    EXPECT_EQ(0U, count("markmark") + count_number(marker));
    EXPECT_EQ(0U, count_number(key.token));
}

CCBUF_INSTANTIATE_ON(test_trace, mode_variants());

} // namespace ccbuf
