/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * The frames that two ifaces exchange over a link. Each is a header, the fixed
 * part that its type names, and then payload. One packet of a link holds one or
 * more frames. docs/wire-format.md defines them.
 */

#ifndef UCT_CCBUF_FRAME_H_
#define UCT_CCBUF_FRAME_H_

#include <ucs/sys/compiler_def.h>

#include <stddef.h>
#include <stdint.h>

/* The longest packet of any link, with the link's own header and the seal */
#define UCT_CCBUF_MAX_FRAME 8320

/* The counter and the longest tag */
#define UCT_CCBUF_MAX_SEAL 40

/* Active messages are charged in units, and one more for their descriptor */
#define UCT_CCBUF_AM_UNIT 64

#define UCT_CCBUF_MAX_AM        (256u << 10)
#define UCT_CCBUF_MAX_AM_WINDOW (1u << 30)

#define UCT_CCBUF_MAX_LEASES 32
#define UCT_CCBUF_MIN_CHUNK  4096

/* The most GPU memory that one request, or one run of them, names */
#define UCT_CCBUF_MAX_GPU_RUN (256u << 10)


typedef enum {
    /* Active messages; arg is the handler's id */
    UCT_CCBUF_FRAME_AM, /* payload */
    UCT_CCBUF_FRAME_AM_PART, /* place, payload */

    /* Requests, which are executed and answered in order */
    UCT_CCBUF_FRAME_AM_CHUNK, /* place, chunk, seal; also a message */
    UCT_CCBUF_FRAME_PUT, /* place, payload */
    UCT_CCBUF_FRAME_PUT_CHUNK, /* place, chunk, seal */
    UCT_CCBUF_FRAME_GET, /* place, get */
    UCT_CCBUF_FRAME_GET_CHUNK, /* place, chunk */
    UCT_CCBUF_FRAME_ATOMIC, /* place, atomic */

    /* Replies */
    UCT_CCBUF_FRAME_REPLY, /* reply, payload */

    /* Flow control, which takes no credit */
    UCT_CCBUF_FRAME_LEASE, /* lease */
    UCT_CCBUF_FRAME_GRANT, /* grant */
    UCT_CCBUF_FRAME_NO_CHUNK, /* No lease can be granted for now */
    UCT_CCBUF_FRAME_CREDIT, /* Only carries its header's credit */
    UCT_CCBUF_FRAME_RECALL, /* units: give back all credit above these */
    UCT_CCBUF_FRAME_RETURN, /* units: the credit that is given back */

    /* Requests for GPU memory */
    UCT_CCBUF_FRAME_GPU_PUT, /* place, get: what is left of its run; payload */
    UCT_CCBUF_FRAME_GPU_GET, /* place, get */

    UCT_CCBUF_FRAME_LAST
} uct_ccbuf_frame_type_t;


#define UCT_CCBUF_FRAMES_WITH_PAYLOAD \
    (UCS_BIT(UCT_CCBUF_FRAME_AM) | UCS_BIT(UCT_CCBUF_FRAME_AM_PART) | \
     UCS_BIT(UCT_CCBUF_FRAME_AM_CHUNK) | UCS_BIT(UCT_CCBUF_FRAME_PUT) | \
     UCS_BIT(UCT_CCBUF_FRAME_PUT_CHUNK) | UCS_BIT(UCT_CCBUF_FRAME_REPLY) | \
     UCS_BIT(UCT_CCBUF_FRAME_GPU_PUT))


/* Bits of arg */
enum {
    UCT_CCBUF_ATOMIC_OPCODE = 0x0f, /* ATOMIC: a uct_atomic_op_t */
    UCT_CCBUF_ATOMIC_WIDE   = 0x10, /* ATOMIC: 64 bits, not 32 */
    UCT_CCBUF_ATOMIC_FETCH  = 0x20, /* ATOMIC: reply with the old value */

    UCT_CCBUF_CHUNK_PART = 0x01, /* GET_CHUNK: of a longer get; reply at once */
    UCT_CCBUF_CHUNK_EARLY = 0x02, /* GET_CHUNK: its lease is only asked for */
    UCT_CCBUF_CHUNK_GPU   = 0x04, /* PUT_CHUNK, GET_CHUNK: on GPU memory */

    UCT_CCBUF_GPU_PUT_FIRST = 0x01, /* GPU_PUT: it starts a run */

    UCT_CCBUF_REPLY_RESULT = 0x0f, /* REPLY: a ucs_region_result_t */
    UCT_CCBUF_REPLY_NO_CHUNK =
            0x20, /* REPLY: to an early GET_CHUNK, as to a GET */
    UCT_CCBUF_REPLY_MORE  = 0x40, /* REPLY: more payload will follow */
    UCT_CCBUF_STAGING_LOW = 0x80 /* REPLY, GRANT: return leases after use */
};


typedef struct {
    uint8_t type;
    uint8_t arg;
    uint16_t length; /* Of the fixed part and the payload */
    uint32_t am_limit; /* Units of messages that the sender allows, in all */
} UCS_S_PACKED uct_ccbuf_frame_hdr_t;


/* Where bytes belong: in a registered range, or in an active message */
typedef union {
    struct {
        uint64_t token;
        uint64_t address;
    } UCS_S_PACKED;
    struct {
        uint64_t total;
        uint64_t offset;
    } UCS_S_PACKED message;
} UCS_S_PACKED uct_ccbuf_frame_place_t;


/* Bulk data, at the start of a chunk that the target has leased out */
typedef struct {
    uint32_t lease;
    uint32_t length;
} UCS_S_PACKED uct_ccbuf_frame_chunk_t;


typedef struct {
    uint32_t length;
} UCS_S_PACKED uct_ccbuf_frame_get_t;


typedef struct {
    uint64_t operand;
    uint64_t compare;
} UCS_S_PACKED uct_ccbuf_frame_atomic_t;


/* Answers the count-th request, and says that all before it succeeded */
typedef struct {
    uint32_t count;
} UCS_S_PACKED uct_ccbuf_frame_reply_t;


/* Masks of the initiator's lease slots. Returns take effect first. */
typedef struct {
    uint32_t returned;
    uint32_t wanted;
} UCS_S_PACKED uct_ccbuf_frame_lease_t;


typedef struct {
    uint32_t lease;
    uint32_t rkey;
    uint64_t address;
} UCS_S_PACKED uct_ccbuf_frame_grant_t;


typedef struct {
    uint32_t count;
} UCS_S_PACKED uct_ccbuf_frame_units_t;


/* The fixed part of any request */
typedef struct {
    uct_ccbuf_frame_place_t place;
    union {
        uct_ccbuf_frame_chunk_t chunk;
        uct_ccbuf_frame_get_t get;
        uct_ccbuf_frame_atomic_t atomic;
    };
} UCS_S_PACKED uct_ccbuf_frame_request_t;


/* A frame whose length fits its type, in private memory */
typedef struct {
    uct_ccbuf_frame_hdr_t hdr;
    const void *fixed;
    const void *payload;
    size_t payload_length;
} uct_ccbuf_frame_t;


static UCS_F_ALWAYS_INLINE size_t
uct_ccbuf_frame_fixed_size(uct_ccbuf_frame_type_t type)
{
    const size_t place = sizeof(uct_ccbuf_frame_place_t);

    switch (type) {
    case UCT_CCBUF_FRAME_AM_PART:
    case UCT_CCBUF_FRAME_PUT:
        return place;
    case UCT_CCBUF_FRAME_AM_CHUNK:
    case UCT_CCBUF_FRAME_PUT_CHUNK:
    case UCT_CCBUF_FRAME_GET_CHUNK:
        return place + sizeof(uct_ccbuf_frame_chunk_t);
    case UCT_CCBUF_FRAME_GET:
    case UCT_CCBUF_FRAME_GPU_PUT:
    case UCT_CCBUF_FRAME_GPU_GET:
        return place + sizeof(uct_ccbuf_frame_get_t);
    case UCT_CCBUF_FRAME_ATOMIC:
        return place + sizeof(uct_ccbuf_frame_atomic_t);
    case UCT_CCBUF_FRAME_REPLY:
        return sizeof(uct_ccbuf_frame_reply_t);
    case UCT_CCBUF_FRAME_LEASE:
        return sizeof(uct_ccbuf_frame_lease_t);
    case UCT_CCBUF_FRAME_GRANT:
        return sizeof(uct_ccbuf_frame_grant_t);
    case UCT_CCBUF_FRAME_RECALL:
    case UCT_CCBUF_FRAME_RETURN:
        return sizeof(uct_ccbuf_frame_units_t);
    default:
        return 0;
    }
}

/* Parse the first frame of a packet that holds at least a header. type is the
 * one in that header. Returns the frame's size, or 0 if it is malformed. */
static UCS_F_ALWAYS_INLINE size_t
uct_ccbuf_frame_parse_as(unsigned type, const void *data, size_t length,
                         uct_ccbuf_frame_t *frame)
{
    size_t fixed_size = uct_ccbuf_frame_fixed_size(
            (uct_ccbuf_frame_type_t)type);
    uct_ccbuf_frame_hdr_t *hdr = &frame->hdr;

    __builtin_memcpy(hdr, data, sizeof(*hdr));
    if ((type >= UCT_CCBUF_FRAME_LAST) ||
        (hdr->length > (length - sizeof(*hdr))) || (hdr->length < fixed_size) ||
        ((hdr->length > fixed_size) &&
         !(UCS_BIT(type) & UCT_CCBUF_FRAMES_WITH_PAYLOAD))) {
        return 0;
    }

    frame->fixed          = UCS_PTR_BYTE_OFFSET(data, sizeof(*hdr));
    frame->payload        = UCS_PTR_BYTE_OFFSET(frame->fixed, fixed_size);
    frame->payload_length = hdr->length - fixed_size;
    return sizeof(*hdr) + hdr->length;
}

/* The same for any packet */
static inline size_t
uct_ccbuf_frame_parse(const void *data, size_t length, uct_ccbuf_frame_t *frame)
{
    return (length < sizeof(frame->hdr)) ?
                   0 :
                   uct_ccbuf_frame_parse_as(*(const uint8_t *)data, data,
                                            length, frame);
}

/* In one store, which the compiler does not find for the structure */
static UCS_F_ALWAYS_INLINE void
uct_ccbuf_frame_hdr_store(void *dest, uint8_t type, uint8_t arg,
                          uint16_t length, uint32_t am_limit)
{
    uint64_t word = type | ((uint64_t)arg << 8) | ((uint64_t)length << 16) |
                    ((uint64_t)am_limit << 32);

    __builtin_memcpy(dest, &word, sizeof(word));
}

static inline uint32_t uct_ccbuf_am_cost(size_t length)
{
    return (length + (2 * UCT_CCBUF_AM_UNIT) - 1) / UCT_CCBUF_AM_UNIT;
}

#endif
