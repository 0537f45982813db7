/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * One peer's random operations on another, in rounds, and a model of what they
 * may do. A round ends in a flush. If that succeeds, all has taken effect; if
 * it fails, each byte is as it was or as it was meant to be, and the next round
 * has a new endpoint. Messages come in order and at most once, throughout.
 */

#ifndef CCBUF_TEST_LANE_H
#define CCBUF_TEST_LANE_H

#include <uct/uct_test.h>

namespace ccbuf {

class lane {
public:
    static constexpr size_t ARENA_SIZE = 96 * KIB;

    /* Messages carry the id. Both arenas are this lane's alone. */
    lane(entity &from, entity &to, uint8_t id, const span &local,
         const span &remote, random_source &random);

    void begin_round(unsigned count, bool checks_data);

    /* Starts what it can. Returns whether the round has come to its end. */
    bool advance();

    /* Returns whether it succeeded */
    bool end_round();

    void receive(const message &m);
    void disconnect();
    std::string describe() const;

private:
    struct sent_message {
        unsigned connection;
        bytes data;
    };

    /* An arena, and its start as it is before and after the round */
    struct image {
        span arena;
        bytes before;
        bytes after;

        void check(bool is_complete) const;
    };

    void plan_transfer();
    void plan_atomic();
    size_t reserve(size_t length);
    bool awaits_messages() const;

    entity &m_from;
    entity &m_to;
    uint8_t m_id;
    random_source &m_random;
    image m_local;
    image m_remote;
    endpoint *m_ep        = nullptr;
    unsigned m_connection = 0;
    bool m_checks_data    = true;
    size_t m_started      = 0;
    std::deque<operation> m_operations;
    std::deque<sent_message> m_messages;
};

} // namespace ccbuf

#endif
