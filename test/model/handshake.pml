/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * Two ifaces open, use and close links. The rules are those of "Control
 * datagrams" in docs/wire-format.md; docs/testing.md gives the properties.
 *
 * A run has two phases. In the first, a datagram that was sent stays in the
 * network for ever, and may arrive at any time, any number of times, or never.
 * Users come and go, and links fail. From any state of that phase the network
 * may empty and become calm: each datagram then arrives once, in any order, and
 * the sides must reach what their users want within ROUNDS retransmissions.
 *
 * Each BROKEN_ macro takes one rule away, to show that a property depends on it.
 */

/* Bounds on the first phase */
#ifndef LINKS
#define LINKS    2 /* That each side makes */
#endif
#ifndef CLOSES
#define CLOSES   1 /* Attempts to close, at each end of a link */
#endif
#ifndef MESSAGES
#define MESSAGES 0 /* Of both sides together; at most 3 */
#endif
#ifndef FAILURES
#define FAILURES 0 /* Time-outs, local errors and refusals, in all */
#endif
#ifndef RECALLS
#define RECALLS  0 /* Whether a side may recall a link */
#endif
#ifndef LEAVES
#define LEAVES   0 /* Whether a side may close its iface */
#endif

/* To need more than these in the calm phase is a deadlock or a livelock */
#ifndef ROUNDS
#define ROUNDS 3 /* 0 leaves that phase out */
#endif
#define CALM_LINKS 4

#define NETWORK_SIZE 16

/* A link's states, in the order of uct_ccbuf_state_t. NONE is no link. */
#define NONE       0
#define CONNECTING 1
#define BOUND      2
#define UP         3
#define CLOSING    4
#define LEAVING    5

/* Types of datagram */
#define REJECT 1
#define HELLO  2
#define READY  3
#define CLOSE  4
#define KEEP   5
#define BYE    6
#define CLOSED 7

/*
 * A datagram is one integer, so that the network can be a sorted set. Its flag
 * is reason 4 in a CLOSE, and reason 3 in a CLOSED.
 */
#define HEAD(to, type, src, dst) \
    ((type) | ((to) << 3) | ((src) << 4) | ((dst) << 8))
#define BODY(key, serial, sent, received, flag) \
    (((key) << 12) | ((serial) << 15) | ((sent) << 18) | ((received) << 20) | \
     ((flag) << 22))
#define TYPE(d)     ((d) & 7)
#define TO(d)       (((d) >> 3) & 1)
#define SRC(d)      (((d) >> 4) & 15)
#define DST(d)      (((d) >> 8) & 15)
#define KEY(d)      (((d) >> 12) & 7)
#define SERIAL(d)   (((d) >> 15) & 7)
#define SENT(d)     (((d) >> 18) & 3)
#define RECEIVED(d) (((d) >> 20) & 3)
#define FLAG(d)     (((d) >> 22) & 1)

#define OPENS(d)      (TYPE(d) == HELLO && DST(d) == 0)
#define IS_REQUEST(d) (TYPE(d) == HELLO || TYPE(d) == CLOSE || TYPE(d) == BYE)

/*
 * A session is two connection numbers and a key. The key says which side
 * responded, and with which fresh value. A weak datagram has none.
 */
#define WEAK                      0
#define NEW_KEY(responder, fresh) (4 | ((fresh) << 1) | (responder))
#define RESPONDER(key)            ((key) & 1)

/* Sets of messages are masks, in which a later message has a higher bit */
typedef Side {
    /* The link, as in uct_ccbuf_handshake_t. The number outlives it. */
    unsigned state : 3;
    unsigned id : 4;
    unsigned peer_id : 4;
    unsigned key : 3;
    unsigned serial : 3;
    unsigned kept_serial : 3;
    unsigned sent : 2;
    unsigned received : 2;
    bit is_held;
    bit is_recalled;
    unsigned unread : 3; /* The peer's messages that the CPU has yet to take */

    bit has_endpoints;
    bit has_left;
    bit is_due;               /* Its timer has yet to fire in this round */
    unsigned unconfirmed : 3; /* Sent on this link, and not taken */
    unsigned owed : 3;        /* Sent by its present endpoints, and not taken */
    unsigned last_taken : 3
};

/* Side 1 has the greater iface id */
Side side[2];
int network[NETWORK_SIZE];
byte in_flight, messages, failures, round;
bool is_calm;

#define me   side[s]
#define peer side[1 - s]

#define NAME_EACH_OTHER \
    (me.state >= BOUND && peer.state >= BOUND && me.peer_id == peer.id && \
     peer.peer_id == me.id)
#define IS_PAIRED      (NAME_EACH_OTHER && me.key == peer.key)
#define IS_LIVE(x, n)  (side[x].state != NONE && side[x].id == (n))
#define MAY_MAKE_LINK  (is_calm || me.id < LINKS)
#define BOTH_HAVE_LEFT (me.has_left && peer.has_left)

/* Scratch values, which last for one step */
hidden int input, output, entry, answer;
hidden byte ending, i, j, message;

/* How a step ends the link */
#define QUIETLY    1
#define WITH_ERROR 2

/* The properties. Each has a variable, so that a violation prints its name. */
hidden byte same_session, in_order, nothing_lost, closes_settled,
            fails_for_cause, makes_progress, network_has_room;

inline check(property, condition)
{
    property = (condition);
    assert(property)
}


#ifdef BROKEN_OLD_HELLO_ENDS
#define OLD_HELLO_ENDS true
#else
#define OLD_HELLO_ENDS false
#endif


/* The network */

#define WEAK_ANSWER(type, d) HEAD(1 - TO(d), type, DST(d), SRC(d))
#define AWAITS_ANSWER(d)     (IS_REQUEST(d) && IS_LIVE(1 - TO(d), SRC(d)))

inline transmit(datagram)
{
    i = 0;
    do
    :: i < in_flight && network[i] < datagram -> i++
    :: else -> break
    od;
    if
    :: datagram != 0 && (i == in_flight || network[i] != datagram) ->
        check(network_has_room, in_flight < NETWORK_SIZE);
        j = in_flight;
        do
        :: j > i -> network[j] = network[j - 1]; j--
        :: else -> break
        od;
        network[i] = datagram;
        in_flight++
    :: else
    fi
}

/* Whether a datagram for a link that exists can still change that link */
#define MATTERS(d, link) \
    (TYPE(d) == REJECT -> link.state < UP : \
     (SRC(d) != link.peer_id && link.state >= BOUND -> \
      (TYPE(d) == HELLO && (SRC(d) > link.peer_id || OLD_HELLO_ENDS)) : \
      (TYPE(d) == READY -> link.state < UP : \
       (TYPE(d) == KEEP -> (link.state == CLOSING && SERIAL(d) == link.serial) : \
        true))))

/* A repeated CLOSE or BYE can do all that the earlier copy could */
#define SUPERSEDES(new, old) \
    (((new) & ~BODY(0, 0, 0, 3, 0)) == ((old) & ~BODY(0, 0, 0, 3, 0)) && \
     RECEIVED(new) > RECEIVED(old))

/*
 * Forgets the datagrams that can have no more effect, which merges equal states.
 * A request for an unknown connection gets a weak CLOSED whenever it arrives
 * (uct_ccbuf_handshake_stray), so it makes way for that answer at once.
 */
inline sweep()
{
    answer = 0;
    i      = 0;
    j      = 0;
    do
    :: i < in_flight ->
        entry      = network[i];
        network[i] = 0;
        if
        :: entry == 0 || SUPERSEDES(output, entry)
        :: else ->
            if
            :: OPENS(entry) ||
               (IS_LIVE(TO(entry), DST(entry)) &&
                (MATTERS(entry, side[TO(entry)]) || AWAITS_ANSWER(entry))) ->
                network[j] = entry;
                j++
            :: !OPENS(entry) && !IS_LIVE(TO(entry), DST(entry)) &&
               AWAITS_ANSWER(entry) ->
                assert(answer == 0 || answer == WEAK_ANSWER(CLOSED, entry));
                answer = WEAK_ANSWER(CLOSED, entry)
            :: else
            fi
        fi;
        i++
    :: else -> break
    od;
    in_flight = j
}

#define FROM_LINK(type) HEAD(1 - s, type, me.id, me.peer_id)
#define KEYED(type, serial) (FROM_LINK(type) | BODY(me.key, serial, 0, 0, 0))
#define COUNTED(type, serial, flag) \
    (FROM_LINK(type) | BODY(me.key, serial, me.sent, me.received, flag))


/* A link */

inline make_link()
{
    me.id++;
    check(makes_progress, me.id <= LINKS + CALM_LINKS);
    me.state   = CONNECTING;
    me.is_held = me.has_endpoints
}

/* uct_ccbuf_handshake_request */
inline request()
{
    if
    :: me.state == CONNECTING || me.state == BOUND -> output = KEYED(HELLO, 0)
    :: me.state == CLOSING -> output = COUNTED(CLOSE, me.serial, me.is_recalled)
    :: me.state == LEAVING -> output = COUNTED(BYE, 0, 0)
    :: else
    fi
}

/* uct_ccbuf_handshake_dropped */
inline drop()
{
    ending = (me.state == UP -> WITH_ERROR : QUIETLY)
}

/* uct_ccbuf_link_fail */
inline fail()
{
    if
    :: me.state >= BOUND ->
        output = (me.state == LEAVING -> COUNTED(CLOSED, 0, 1) : KEYED(CLOSED, 0))
    :: else
    fi;
    ending = WITH_ERROR
}

inline agree_to_end()
{
    check(closes_settled,
          me.unconfirmed == 0 && me.unread == 0 &&
          (!IS_PAIRED || peer.state >= CLOSING || failures > 0));
    ending = QUIETLY
}

/* uct_ccbuf_peer_detach */
inline end_link()
{
    if
    :: ending == WITH_ERROR ->
        check(fails_for_cause,
              failures > 0 || (peer.has_left && me.state < UP));
        me.owed = 0;
        /* In the calm phase a user tries again at once */
        me.has_endpoints = me.has_endpoints && is_calm && !peer.has_left
    :: else
    fi;
    check(nothing_lost,
          me.owed == 0 && (me.unread == 0 || failures > 0 || BOTH_HAVE_LEFT));

    me.state       = NONE;
    me.peer_id     = 0;
    me.key         = WEAK;
    me.serial      = 0;
    me.kept_serial = 0;
    me.sent        = 0;
    me.received    = 0;
    me.is_held     = 0;
    me.is_recalled = 0;
    me.unread      = 0;
    me.unconfirmed = 0
}


/* Datagrams that arrive */

#ifdef BROKEN_NO_TIE_BREAK
#define YIELDS true
#else
#define YIELDS (s == 0)
#endif

#ifdef BROKEN_NO_SETTLING
#define IS_SETTLED true
#else
#define IS_SETTLED (SENT(input) == me.received && RECEIVED(input) == me.sent)
#endif

#ifdef BROKEN_NO_KEPT_SERIAL
#define WAS_REFUSED false
#else
#define WAS_REFUSED (SERIAL(input) <= me.kept_serial)
#endif

inline respond()
{
    me.state   = BOUND;
    me.peer_id = SRC(input);
    me.key     = NEW_KEY(s, 0);
    output     = KEYED(HELLO, 0)
}

inline on_hello()
{
    if
    :: me.state == CONNECTING && OPENS(input) ->
        if
        :: YIELDS -> respond()
        :: else
        fi
    :: me.state == CONNECTING && !OPENS(input) ->
        me.state   = UP;
        me.peer_id = SRC(input);
        me.key     = KEY(input);
        output     = KEYED(READY, 0)
    :: me.state >= BOUND && SRC(input) != me.peer_id ->
        if
        :: SRC(input) > me.peer_id || OLD_HELLO_ENDS -> drop()
        :: else
        fi
    :: me.state >= BOUND && SRC(input) == me.peer_id ->
        if
        :: OPENS(input) && RESPONDER(me.key) == s ->
#ifdef BROKEN_NEW_FRESH_VALUE
            me.key = NEW_KEY(s, 1);
#endif
            output = KEYED(HELLO, 0)
#ifdef BROKEN_HELLO_ANSWERS_HELLO
        :: else -> output = KEYED(HELLO, 0)
#else
        :: else -> output = KEYED(READY, 0)
#endif
        fi
    fi
}

inline on_close()
{
    if
    :: WAS_REFUSED || (me.state == UP && me.is_held) ->
        if
        :: SERIAL(input) > me.kept_serial -> me.kept_serial = SERIAL(input)
        :: else
        fi;
        me.is_recalled = me.is_recalled || FLAG(input);
        output         = KEYED(KEEP, SERIAL(input))
    :: else ->
        if
        :: IS_SETTLED -> agree_to_end(); output = KEYED(CLOSED, 0)
        :: else
        fi
    fi
}

/* The datagram has the MAC of this link's session */
inline on_keyed()
{
    if
    :: me.state == BOUND && (TYPE(input) == READY || TYPE(input) == CLOSE) ->
        me.state = UP
    :: else
    fi;
    if
    :: TYPE(input) == CLOSE -> on_close()
    :: TYPE(input) == KEEP && me.state == CLOSING &&
       SERIAL(input) == me.serial ->
        me.state = UP
    :: TYPE(input) == BYE && me.state == LEAVING ->
        ending = QUIETLY;
        output = KEYED(CLOSED, 0)
    :: TYPE(input) == BYE && me.state != LEAVING && IS_SETTLED ->
        agree_to_end();
        output = KEYED(CLOSED, 0)
    :: TYPE(input) == CLOSED ->
        if
        :: FLAG(input) && IS_SETTLED -> agree_to_end()
        :: else -> drop()
        fi
    :: else
    fi
}

/* uct_ccbuf_link_handle_control. The datagram opens a link or names this one,
 * since sweep() has dealt with the others. */
inline receive()
{
    if
    :: me.state != NONE ->
        if
        :: TYPE(input) == HELLO -> on_hello()
        :: TYPE(input) == REJECT && me.state < UP &&
           (me.state == CONNECTING || SRC(input) == me.peer_id) -> ending = WITH_ERROR
        :: TYPE(input) > HELLO &&
           (me.state == CONNECTING || SRC(input) == me.peer_id) ->
            if
            :: KEY(input) == WEAK -> drop()
            :: KEY(input) != WEAK && KEY(input) == me.key -> on_keyed()
            :: else
            fi
        :: else
        fi
    :: else ->
        assert(OPENS(input));
        if
        :: me.has_left -> output = WEAK_ANSWER(REJECT, input)
        :: !me.has_left && MAY_MAKE_LINK ->
            make_link();
#ifdef BROKEN_TIE_BREAK_ON_NEW_LINK
            on_hello()
#else
            /* It has sent no first message, so there is no tie to break */
            respond()
#endif
        :: else
        fi
    fi
}


/* Messages. A link is a reliable stream between the two ends of one session. */

inline send_message()
{
    message = 1 << messages;
    messages++;
    me.sent++;
    me.unconfirmed = me.unconfirmed | message;
    me.owed        = me.owed | message;
    if
    :: IS_PAIRED -> peer.unread = peer.unread | message
    :: else -> check(nothing_lost, failures > 0)
    fi
}

inline take_message()
{
    message = me.unread & ~(me.unread - 1);
    check(in_order, message > me.last_taken && (peer.owed & (message - 1)) == 0);
    me.last_taken = message;
    me.received++;
    me.unread        = me.unread & ~message;
    peer.unconfirmed = peer.unconfirmed & ~message;
    peer.owed        = peer.owed & ~message
}


/* The sides */

#ifdef BROKEN_NO_DRAINING
#define IS_DRAINED true
#else
#define IS_DRAINED (me.unconfirmed == 0)
#endif

/* uct_ccbuf_peer_close_link */
#define MAY_RELEASE \
    (me.state == UP && me.is_held && (is_calm || me.serial < CLOSES) && \
     (!me.has_endpoints || (me.is_recalled && IS_DRAINED)))

#define MAY_FAIL (!is_calm && failures < FAILURES)

/* A second message for a link that is bound to another connection. That link no
 * longer has the first message's secret, and so may be unable to verify it. */
#define IS_UNVERIFIABLE(d) \
    (TYPE(d) == HELLO && DST(d) == me.id && me.state >= BOUND && \
     SRC(d) != me.peer_id)

mtype = {
    ARRIVE, DISCARD, REFUSE, OPEN, RELEASE, TIMER, TAKE, SEND, ENDPOINTS, RECALL,
    LEAVE, FAIL, CLOSE_TIMEOUT
};

inline handle(event, slot)
{
    input  = network[slot];
    output = 0;
    ending = 0;

    if
    :: event == ARRIVE || event == DISCARD ->
        printf("side %d: %e type %d, %d -> %d, key %d, serial %d\n", s, event,
               TYPE(input), SRC(input), DST(input), KEY(input), SERIAL(input));
        network[slot] = (is_calm -> 0 : input);
        if
        :: event == ARRIVE -> receive()
        :: else
        fi
    :: else -> printf("side %d: %e\n", s, event)
    fi;

    if
    :: event == REFUSE ->
        failures++;
        output = WEAK_ANSWER(REJECT, input);
        ending = (me.state == CONNECTING -> WITH_ERROR : 0)
    :: event == OPEN ->
        make_link();
        request()
    :: event == RELEASE ->
        me.is_held = 0;
        me.state   = CLOSING;
        check(makes_progress, me.serial < 7);
        me.serial++;
        request()
    :: event == TIMER ->
        me.is_due = 0;
        if
        /* A probe, or the next packet, finds that the other end is gone */
        :: is_calm && me.state == UP && !IS_PAIRED -> fail()
        :: else -> request()
        fi
    :: event == TAKE ->
        take_message();
        /* An early repetition stands for the later ones, since it may be late */
        if
        :: !is_calm && me.state >= CLOSING -> request()
        :: else
        fi
    :: event == SEND -> send_message()
    :: event == ENDPOINTS ->
        me.has_endpoints = !me.has_endpoints;
        me.owed          = 0;
        me.is_held       = me.is_held || (me.has_endpoints &&
                                          me.state != NONE && !me.is_recalled)
    :: event == RECALL ->
        me.is_recalled = 1;
        me.is_held     = 1
    :: event == LEAVE ->
        me.has_left = 1;
        me.is_held  = 0;
        if
        :: me.state == CONNECTING -> ending = QUIETLY
        :: me.state >= BOUND -> me.state = LEAVING; request()
        :: else
        fi
    :: event == FAIL ->
        failures++;
        fail()
    :: event == CLOSE_TIMEOUT ->
        failures++;
        ending = QUIETLY
    :: else
    fi;

    if
    :: ending != 0 -> end_link()
    :: else
    fi;
    transmit(output);
    sweep();
    transmit(answer);
    check(same_session,
          me.state < UP || peer.state < UP || !NAME_EACH_OTHER || IS_PAIRED)
}

#define HAS_INPUT(slot) (slot < in_flight && TO(network[slot]) == s)
#define PICK(n)         :: HAS_INPUT(n) -> slot = n
#define PICK_FOUR(n)    PICK(n) PICK(n + 1) PICK(n + 2) PICK(n + 3)

active [2] proctype iface()
{
    bit s = _pid;
    mtype event;
    byte slot;

end:
    do
    :: atomic {
        if
        :: if
           PICK_FOUR(0) PICK_FOUR(4) PICK_FOUR(8) PICK_FOUR(12)
           fi;
           if
           :: event = ARRIVE
           :: is_calm && IS_UNVERIFIABLE(network[slot]) -> event = DISCARD
           :: MAY_FAIL && me.state < BOUND && TYPE(network[slot]) == HELLO ->
               event = REFUSE
           fi
        :: me.state == NONE && me.has_endpoints && MAY_MAKE_LINK -> event = OPEN
        :: MAY_RELEASE -> event = RELEASE
        :: me.is_due || (!is_calm && me.state >= CLOSING) -> event = TIMER
        :: me.unread != 0 -> event = TAKE
        :: !is_calm && messages < MESSAGES && me.state == UP &&
           me.has_endpoints && !me.is_recalled ->
            event = SEND
        :: !is_calm && !me.has_left -> event = ENDPOINTS
        :: RECALLS && !is_calm && me.state == UP && !me.is_recalled ->
            event = RECALL
        :: LEAVES && !is_calm && !me.has_left && !me.has_endpoints ->
            event = LEAVE
        :: MAY_FAIL && me.state != NONE -> event = FAIL
        :: MAY_FAIL && me.state == CLOSING -> event = CLOSE_TIMEOUT
        fi;
        d_step {
            handle(event, slot);
            event = 0;
            slot  = 0
        }
    }
    od
}

#define HAS_WHAT_USERS_WANT \
    (me.has_endpoints || peer.has_endpoints -> \
     (IS_PAIRED && me.state == UP && peer.state == UP && !me.is_recalled && \
      !peer.is_recalled && me.owed == 0 && peer.owed == 0) : \
     (me.state == NONE && peer.state == NONE))

/*
 * A round ends when nothing more can happen. In the next, each timer fires once,
 * at any moment. A round that never ends is an acceptance cycle.
 */
active proctype clock()
{
    bit s;

end:
    d_step {
        ROUNDS > 0;
        printf("the network is calm\n");
        is_calm = true;
        do
        :: in_flight > 0 -> in_flight--; network[in_flight] = 0
        :: else -> break
        od;
        skip
    }
accept:
    do
    :: timeout ->
        if
        :: HAS_WHAT_USERS_WANT -> break
        :: else ->
            d_step {
                round++;
                check(makes_progress, round <= ROUNDS);
                me.is_due   = 1;
                peer.is_due = 1
            }
        fi
    od
}
