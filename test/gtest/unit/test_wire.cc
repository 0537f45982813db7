/* SPDX-License-Identifier: BSD-3-Clause */

/* The bytes and offsets here are those of docs/wire-format.md */

#include "unit_test.h"

extern "C" {
#include <uct/ib/ccbuf/wire/control.h>
#include <uct/ib/ccbuf/wire/frame.h>
#include <uct/ib/ccbuf/wire/link_hdr.h>
#include <uct/ib/ccbuf/wire/rkey.h>
}

#include <cstring>
#include <numeric>
#include <set>

/* In bytes from numbered(), a field's value tells its offset and its size */
#define EXPECT_FIELD(_field, _offset, _size) \
    EXPECT_EQ(numbered_value(_offset, _size), uint64_t(_field))

namespace ccbuf {

namespace {

using unit_wire = unit_test;

constexpr int DROPPED = -1;

bytes numbered(size_t length)
{
    bytes data(length);

    std::iota(data.begin(), data.end(), 1);
    return data;
}

uint64_t numbered_value(size_t offset, size_t size)
{
    uint64_t value = 0;

    memcpy(&value, &numbered(offset + size)[offset], size);
    return value;
}

template <typename T> T numbered_as(size_t size)
{
    T value;

    EXPECT_EQ(size, sizeof(value));
    memcpy(&value, numbered(sizeof(value)).data(), sizeof(value));
    return value;
}

bytes with(bytes data, size_t offset, uint64_t value, size_t size = 1)
{
    memcpy(&data.at(offset), &value, size);
    return data;
}

/* Allocated exactly, so that the sanitizer sees a read past the end */
bytes cut(const bytes &data, size_t length)
{
    return bytes(data.begin(), data.begin() + length);
}

TEST_F(unit_wire, address_layouts)
{
    auto port  = numbered_as<uct_ccbuf_port_addr_t>(23);
    auto iface = numbered_as<uct_ccbuf_iface_addr_t>(63);

    EXPECT_FIELD(port.fabric, 0, 1);
    EXPECT_FIELD(port.log_mtu, 1, 1);
    EXPECT_FIELD(port.lid, 2, 2);
    EXPECT_FIELD(port.pkey, 4, 2);
    EXPECT_FIELD(port.gid[0], 6, 1);
    EXPECT_FIELD(port.needs_grh, 22, 1);
    EXPECT_FIELD(iface.version, 0, 1);
    EXPECT_FIELD(iface.transport, 1, 1);
    EXPECT_FIELD(iface.flags, 2, 1);
    EXPECT_FIELD(iface.qpn, 3, 4);
    EXPECT_FIELD(iface.node, 7, 8);
    EXPECT_FIELD(iface.tail.key[0], 15, 1);
    EXPECT_FIELD(iface.tail.ip[0], 47, 1);
    EXPECT_EQ(47U, uct_ccbuf_iface_addr_size(0));
    EXPECT_EQ(47U, uct_ccbuf_iface_addr_size(1));
    EXPECT_EQ(63U, uct_ccbuf_iface_addr_size(2));
}

bytes golden_key()
{
    return with(numbered(40), 0, 0x00050102, 4);
}

TEST_F(unit_wire, key_layout)
{
    uct_ccbuf_rkey_t key;
    bytes packed(40);

    ASSERT_EQ(packed.size(), sizeof(uct_ccbuf_packed_rkey_t));
    ASSERT_STREQ(nullptr, uct_ccbuf_rkey_unpack(golden_key().data(), &key));
    EXPECT_EQ(UCT_CCBUF_MEM_SHARED, key.mem_class);
    EXPECT_EQ(unsigned(UCS_REGION_PUT | UCS_REGION_ATOMIC), key.region.rights);
    EXPECT_FIELD(key.rkey, 4, 4);
    EXPECT_FIELD(key.region.token, 8, 8);
    EXPECT_FIELD(key.region.address, 16, 8);
    EXPECT_FIELD(key.region.length, 24, 8);
    EXPECT_FIELD(key.nic_offset, 32, 8);

    uct_ccbuf_rkey_pack(&key, packed.data());
    EXPECT_TRUE(same_bytes(golden_key(), packed));

    key.mem_class     = UCT_CCBUF_MEM_PRIVATE;
    key.region.rights = UCS_REGION_GET;
    uct_ccbuf_rkey_pack(&key, packed.data());
    EXPECT_TRUE(same_bytes(with(golden_key(), 1, 0x0200, 2), packed));
}

TEST_F(unit_wire, malformed_keys_are_refused_by_name)
{
    const uint64_t longest = UINT64_MAX - numbered_value(16, 8);
    auto fault             = [](const bytes &packed) {
        uct_ccbuf_rkey_t key;

        return uct_ccbuf_rkey_unpack(packed.data(), &key);
    };

    EXPECT_STREQ("it is of another wire version", fault({1}));
    EXPECT_STREQ("it is of another wire version", fault(bytes(32)));
    EXPECT_STREQ("it has unknown flags", fault(with(golden_key(), 1, 5)));
    EXPECT_STREQ("it has unknown flags", fault(with(golden_key(), 2, 8)));
    EXPECT_STREQ("it has unknown flags", fault(with(golden_key(), 3, 1)));
    EXPECT_STREQ(nullptr, fault(with(golden_key(), 24, longest, 8)));
    EXPECT_STREQ("its range wraps around",
                 fault(with(golden_key(), 24, longest + 1, 8)));
}

TEST_F(unit_wire, control_layout)
{
    auto control = numbered_as<uct_ccbuf_control_t>(144);
    auto sealed  = numbered_as<uct_ccbuf_sealed_control_t>(256);

    EXPECT_FIELD(control.head.zero, 0, 4);
    EXPECT_FIELD(control.head.version, 4, 1);
    EXPECT_FIELD(control.head.type, 5, 1);
    EXPECT_FIELD(control.head.reason, 6, 1);
    EXPECT_FIELD(control.head.transport, 7, 1);
    EXPECT_FIELD(control.head.src_iface, 8, 8);
    EXPECT_FIELD(control.head.dst_iface, 16, 8);
    EXPECT_FIELD(control.head.src_conn, 24, 8);
    EXPECT_FIELD(control.head.dst_conn, 32, 8);
    EXPECT_FIELD(control.head.src_qpn, 40, 4);
    EXPECT_FIELD(control.head.src_port.fabric, 44, 1);
    EXPECT_FIELD(control.head.is_stray, 67, 1);
    EXPECT_FIELD(control.required_features, 68, 2);
    EXPECT_FIELD(control.optional_features, 70, 1);
    EXPECT_FIELD(control.cipher, 71, 1);
    EXPECT_FIELD(control.serial, 72, 4);
    EXPECT_FIELD(control.sent, 76, 2);
    EXPECT_FIELD(control.received, 78, 2);
    EXPECT_FIELD(control.offer.number, 72, 4);
    EXPECT_FIELD(control.offer.psn, 76, 4);
    EXPECT_FIELD(control.offer.ring_address, 80, 8);
    EXPECT_FIELD(control.offer.ring_rkey, 88, 4);
    EXPECT_FIELD(control.offer.ring_size, 92, 4);
    EXPECT_FIELD(control.offer.frames, 96, 2);
    EXPECT_FIELD(control.offer.max_reads, 98, 1);
    EXPECT_FIELD(control.offer.caps, 99, 1);
    EXPECT_FIELD(control.limits.chunk_size, 100, 4);
    EXPECT_FIELD(control.limits.am_window, 104, 4);
    EXPECT_FIELD(control.limits.requests, 108, 2);
    EXPECT_FIELD(control.limits.leases, 110, 2);
    EXPECT_FIELD(control.name[0], 112, 1);
    EXPECT_FIELD(sealed.proof[0], 144, 1);
    EXPECT_FIELD(sealed.mac[0], 240, 1);
}

TEST_F(unit_wire, enumerations_keep_their_numbers)
{
    const std::vector<int> lists[] = {
            {UCT_CCBUF_CONTROL_REJECT, UCT_CCBUF_CONTROL_HELLO,
             UCT_CCBUF_CONTROL_READY, UCT_CCBUF_CONTROL_CLOSE,
             UCT_CCBUF_CONTROL_KEEP, UCT_CCBUF_CONTROL_BYE,
             UCT_CCBUF_CONTROL_CLOSED},
            {UCT_CCBUF_REJECT_NONE, UCT_CCBUF_REJECT_VERSION,
             UCT_CCBUF_REJECT_FEATURES, UCT_CCBUF_REJECT_NO_IFACE,
             UCT_CCBUF_REJECT_LIMIT, UCT_CCBUF_REJECT_RESOURCES,
             UCT_CCBUF_REJECT_OFFER, UCT_CCBUF_REJECT_ACCESS,
             UCT_CCBUF_REJECT_OPEN, UCT_CCBUF_REJECT_SEALED,
             UCT_CCBUF_REJECT_KEY, UCT_CCBUF_REJECT_CIPHER},
            {UCT_CCBUF_FRAME_AM, UCT_CCBUF_FRAME_AM_PART,
             UCT_CCBUF_FRAME_AM_CHUNK, UCT_CCBUF_FRAME_PUT,
             UCT_CCBUF_FRAME_PUT_CHUNK, UCT_CCBUF_FRAME_GET,
             UCT_CCBUF_FRAME_GET_CHUNK, UCT_CCBUF_FRAME_ATOMIC,
             UCT_CCBUF_FRAME_REPLY, UCT_CCBUF_FRAME_LEASE,
             UCT_CCBUF_FRAME_GRANT, UCT_CCBUF_FRAME_NO_CHUNK,
             UCT_CCBUF_FRAME_CREDIT, UCT_CCBUF_FRAME_RECALL,
             UCT_CCBUF_FRAME_RETURN, UCT_CCBUF_FRAME_GPU_PUT,
             UCT_CCBUF_FRAME_GPU_GET},
            {UCS_REGION_OK, UCS_REGION_BAD_TOKEN, UCS_REGION_BAD_RANGE,
             UCS_REGION_BAD_RIGHTS, UCS_REGION_BAD_ALIGNMENT}};

    for (const std::vector<int> &list : lists) {
        for (size_t i = 0; i < list.size(); ++i) {
            EXPECT_EQ(int(i), list[i]);
        }
    }
}

/* Version 2, HELLO, RC; and limits */
bytes hello(size_t length = 144)
{
    bytes data = with(bytes(length), 4, 0x01000102, 4);

    data = with(data, 100, 64 * KIB, 4);
    data = with(data, 104, 1 << 24, 4);
    data = with(data, 108, 1, 2);
    return with(data, 110, 32, 2);
}

int judge(const bytes &data)
{
    uct_ccbuf_control_t control;
    uct_ccbuf_reject_t reason;

    if (!uct_ccbuf_control_parse(data.data(), data.size(), &control, &reason)) {
        return DROPPED;
    }

    EXPECT_EQ(0, memcmp(&control.head, data.data(), 68));
    return reason;
}

TEST_F(unit_wire, malformed_control_datagrams_are_dropped)
{
    for (size_t length = 0; length < 144; ++length) {
        EXPECT_EQ(DROPPED, judge(cut(hello(), length))) << length;
    }

    EXPECT_EQ(DROPPED, judge(with(hello(), 3, 1)));
    EXPECT_EQ(DROPPED, judge(with(hello(), 5, 7)));
    EXPECT_EQ(DROPPED, judge(with(hello(), 40, 1 << 24, 4)));
    EXPECT_EQ(UCT_CCBUF_REJECT_NONE, judge(with(hello(), 40, 0xffffff, 4)));
}

TEST_F(unit_wire, another_version_is_recognized_by_its_head_alone)
{
    bytes future = with(with(hello(), 4, 3), 5, 200);

    EXPECT_EQ(UCT_CCBUF_REJECT_VERSION, judge(with(hello(), 4, 1)));
    EXPECT_EQ(UCT_CCBUF_REJECT_VERSION, judge(future));
    EXPECT_EQ(UCT_CCBUF_REJECT_VERSION, judge(cut(future, 68)));
    EXPECT_EQ(DROPPED, judge(cut(future, 67)));
}

TEST_F(unit_wire, only_required_features_must_be_known)
{
    EXPECT_EQ(UCT_CCBUF_REJECT_FEATURES, judge(with(hello(), 68, 0x8000, 2)));
    EXPECT_EQ(UCT_CCBUF_REJECT_NONE, judge(with(hello(256), 70, 0xff)));
}

TEST_F(unit_wire, limits_out_of_range_are_refused)
{
    for (const bytes &data :
         {with(hello(), 100, 0, 4), with(hello(), 100, 4095, 4),
          with(hello(), 104, (1 << 24) + 1, 4), with(hello(), 108, 0, 2),
          with(hello(), 110, 0, 2), with(hello(), 110, 33, 2)}) {
        EXPECT_EQ(UCT_CCBUF_REJECT_OFFER, judge(data));
    }

    EXPECT_EQ(UCT_CCBUF_REJECT_NONE, judge(with(hello(), 100, 4096, 4)));
}

TEST_F(unit_wire, a_name_is_made_safe_to_log)
{
    bytes data = hello();
    uct_ccbuf_control_t control;
    uct_ccbuf_reject_t reason;

    memset(&data[112], 'x', 32);
    memcpy(&data[112], "a\n\x1b\x7f\xff", 5);
    ASSERT_TRUE(uct_ccbuf_control_parse(data.data(), 144, &control, &reason));
    EXPECT_EQ("a" + std::string(4, '?') + std::string(26, 'x'), control.name);
}

TEST_F(unit_wire, each_reason_has_its_own_text)
{
    std::set<std::string> texts;

    for (unsigned reason : {1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 255}) {
        EXPECT_TRUE(texts.insert(uct_ccbuf_reject_string(reason)).second);
    }
}

TEST_F(unit_wire, ud_header_layout)
{
    auto hdr = numbered_as<uct_ccbuf_ud_hdr_t>(12);

    EXPECT_FIELD(hdr.word, 0, 4);
    EXPECT_FIELD(hdr.seq, 4, 4);
    EXPECT_FIELD(hdr.ack, 8, 4);
    EXPECT_EQ((1U << 26) - 1, UCT_CCBUF_UD_NUMBER);
    EXPECT_EQ(15U << 26, UCT_CCBUF_UD_WINDOW);
    EXPECT_EQ(1U << 30, UCT_CCBUF_UD_ASK);
    EXPECT_EQ(1U << 31, UCT_CCBUF_UD_ACK_ONLY);
    EXPECT_EQ(32U, sizeof(uct_ccbuf_ud_sack_t));
}

TEST_F(unit_wire, frame_layouts)
{
    auto credit  = numbered_as<uct_ccbuf_rc_credit_t>(4);
    auto hdr     = numbered_as<uct_ccbuf_frame_hdr_t>(8);
    auto request = numbered_as<uct_ccbuf_frame_request_t>(32);
    auto reply   = numbered_as<uct_ccbuf_frame_reply_t>(4);
    auto lease   = numbered_as<uct_ccbuf_frame_lease_t>(8);
    auto grant   = numbered_as<uct_ccbuf_frame_grant_t>(16);

    EXPECT_FIELD(credit.limit, 0, 2);
    EXPECT_FIELD(credit.freed, 2, 2);
    EXPECT_FIELD(hdr.type, 0, 1);
    EXPECT_FIELD(hdr.arg, 1, 1);
    EXPECT_FIELD(hdr.length, 2, 2);
    EXPECT_FIELD(hdr.am_limit, 4, 4);
    EXPECT_FIELD(request.place.token, 0, 8);
    EXPECT_FIELD(request.place.address, 8, 8);
    EXPECT_FIELD(request.chunk.lease, 16, 4);
    EXPECT_FIELD(request.chunk.length, 20, 4);
    EXPECT_FIELD(request.get.length, 16, 4);
    EXPECT_FIELD(request.atomic.operand, 16, 8);
    EXPECT_FIELD(request.atomic.compare, 24, 8);
    EXPECT_FIELD(reply.count, 0, 4);
    EXPECT_FIELD(lease.returned, 0, 4);
    EXPECT_FIELD(lease.wanted, 4, 4);
    EXPECT_FIELD(grant.lease, 0, 4);
    EXPECT_FIELD(grant.rkey, 4, 4);
    EXPECT_FIELD(grant.address, 8, 8);
}

TEST_F(unit_wire, a_frame_must_have_a_length_that_fits_its_type)
{
    const size_t fixed[]                = {0, 16, 24, 16, 24, 20, 24, 32, 4,
                                           8, 16, 0,  0,  4,  4,  20, 20};
    const std::set<size_t> with_payload = {0, 1, 2, 3, 4, 8, 15};
    uct_ccbuf_frame_t frame;

    for (size_t type = 0; type < 256; ++type) {
        for (size_t size = 8; size < 80; ++size) {
            bytes data    = with(with(numbered(90), 0, type), 2, size - 8, 2);
            size_t start  = (type < std::size(fixed)) ? (8 + fixed[type]) :
                                                        SIZE_MAX;
            bool is_valid = with_payload.count(type) ? (size >= start) :
                                                       (size == start);

            SCOPED_TRACE("type " + std::to_string(type) + ", size " +
                         std::to_string(size));
            ASSERT_EQ(0U, uct_ccbuf_frame_parse(cut(data, size - 1).data(),
                                                size - 1, &frame));
            ASSERT_EQ(is_valid ? size : 0,
                      uct_ccbuf_frame_parse(cut(data, size).data(), size,
                                            &frame));

            /* What follows it in the packet is the next frame */
            ASSERT_EQ(is_valid ? size : 0,
                      uct_ccbuf_frame_parse(data.data(), data.size(), &frame));
            if (is_valid) {
                EXPECT_EQ(type, size_t(frame.hdr.type));
                EXPECT_FIELD(frame.hdr.arg, 1, 1);
                EXPECT_EQ(data.data() + 8, frame.fixed);
                EXPECT_EQ(data.data() + start, frame.payload);
                EXPECT_EQ(size - start, frame.payload_length);
            }
        }
    }
}

TEST_F(unit_wire, a_message_costs_its_units_and_one_more)
{
    EXPECT_EQ(1U, uct_ccbuf_am_cost(0));
    EXPECT_EQ(2U, uct_ccbuf_am_cost(1));
    EXPECT_EQ(2U, uct_ccbuf_am_cost(64));
    EXPECT_EQ(3U, uct_ccbuf_am_cost(65));
    EXPECT_EQ(4097U, uct_ccbuf_am_cost(UCT_CCBUF_MAX_AM));
}

} // namespace

} // namespace ccbuf
