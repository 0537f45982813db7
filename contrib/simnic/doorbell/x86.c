/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * Emulation of the x86-64 stores that compilers and memcpy() use on a doorbell
 * page. The kernel supplies the address, so only the value and the length of
 * the instruction are decoded.
 */

#include "memory/memory.h"
#include "doorbell/uar.h"

#if SIMNIC_HAVE_TRAP

#include <cpuid.h>
#include <string.h>

#define SIMNIC_XSAVE_LEAF   0xd
#define SIMNIC_XSAVE_HEADER 512
#define SIMNIC_XMM_SIZE     16ul

/* Opcodes, with the number of their map in the high byte */
enum {
    SIMNIC_X86_XCHG      = 0x087,
    SIMNIC_X86_MOV_BYTE  = 0x088,
    SIMNIC_X86_MOV       = 0x089,
    SIMNIC_X86_MOVS_BYTE = 0x0a4,
    SIMNIC_X86_MOVS      = 0x0a5,
    SIMNIC_X86_MOV_IMM   = 0x0c7,
    SIMNIC_X86_MOVUPS    = 0x111,
    SIMNIC_X86_MOVLPS    = 0x113,
    SIMNIC_X86_MOVHPS    = 0x117,
    SIMNIC_X86_MOVAPS    = 0x129,
    SIMNIC_X86_MOVNTPS   = 0x12b,
    SIMNIC_X86_MOVD      = 0x17e,
    SIMNIC_X86_MOVDQ     = 0x17f,
    SIMNIC_X86_MOVNTI    = 0x1c3,
    SIMNIC_X86_MOVQ      = 0x1d6,
    SIMNIC_X86_MOVNTDQ   = 0x1e7,
    SIMNIC_X86_MOVBE     = 0x2f1,
    SIMNIC_X86_PEXTR     = 0x316,
    SIMNIC_X86_EXTRACT_F = 0x319,
    SIMNIC_X86_EXTRACT_I = 0x339
};

/* Parts of the saved register state */
enum {
    SIMNIC_XSAVE_YMM_HIGH = 2,
    SIMNIC_XSAVE_ZMM_HIGH = 6,
    SIMNIC_XSAVE_ZMM_16   = 7
};

typedef struct {
    const uint8_t *next;
    unsigned opcode;
    unsigned prefix; /* 0x66, 0xf2, 0xf3 or 0 */
    unsigned reg;
    unsigned vector_size;
    bool wide;
    bool masked;
} simnic_x86_t;


static void simnic_x86_decode_vex(simnic_x86_t *insn)
{
    static const uint8_t prefixes[] = {0, 0x66, 0xf3, 0xf2};
    const uint8_t *bytes            = insn->next;
    unsigned length = (bytes[0] == 0xc5) ? 2 : ((bytes[0] == 0xc4) ? 3 : 4);
    uint8_t flags   = bytes[SIMNIC_MIN(length - 1, 2)];

    insn->opcode = (((length == 2) ? 1 : (bytes[1] & 7)) << 8) | bytes[length];
    insn->prefix = prefixes[flags & 3];
    insn->wide   = (length > 2) && (flags & 0x80);
    insn->reg    = (bytes[1] & 0x80) ? 0 : 8;
    if (length == 4) {
        insn->reg |= (bytes[1] & 0x10) ? 0 : 16;
        insn->vector_size <<= (bytes[3] >> 5) & 3;
        insn->masked = bytes[3] & 7;
    } else {
        insn->vector_size <<= (flags >> 2) & 1;
    }

    insn->next += length + 1;
}

static void simnic_x86_decode_opcode(simnic_x86_t *insn)
{
    unsigned map = 0;

    /* Assemblers pad with segment prefixes, which mean nothing here */
    for (; (*insn->next == 0x66) || ((*insn->next & 0xfe) == 0xf2) ||
           ((*insn->next & 0xe7) == 0x26);
         ++insn->next) {
        insn->prefix = (*insn->next >= 0x66) ? *insn->next : insn->prefix;
    }

    if (((*insn->next & 0xfe) == 0xc4) || (*insn->next == 0x62)) {
        simnic_x86_decode_vex(insn);
        return;
    }

    if ((*insn->next & 0xf0) == 0x40) {
        insn->wide = *insn->next & 8;
        insn->reg  = (*insn->next++ & 4) << 1;
    }

    if (*insn->next == 0x0f) {
        map = 1;
        if ((*++insn->next & 0xfd) == 0x38) {
            map = (*insn->next++ == 0x38) ? 2 : 3;
        }
    }

    insn->opcode = (map << 8) | *insn->next++;
}

static void simnic_x86_decode_operands(simnic_x86_t *insn)
{
    uint8_t modrm = *insn->next++;
    unsigned mod  = modrm >> 6;
    unsigned base = ((modrm & 7) == 4) ? (*insn->next++ & 7) : (modrm & 7);

    insn->reg |= (modrm >> 3) & 7;
    if (mod == 1) {
        insn->next += 1;
    } else if ((mod == 2) || (base == 5)) {
        insn->next += 4;
    }
}

/* A part that is in its initial state, all zeros, has not been saved. */
static void simnic_xsave_read(const ucontext_t *context, unsigned part,
                              size_t index, size_t size, uint8_t *value)
{
    static unsigned offsets[SIMNIC_XSAVE_ZMM_16 + 1];
    const uint8_t *area = (const uint8_t *)context->uc_mcontext.fpregs;
    unsigned eax, ecx, edx;

    if (offsets[part] == 0) {
        __cpuid_count(SIMNIC_XSAVE_LEAF, part, eax, offsets[part], ecx, edx);
    }

    if (area[SIMNIC_XSAVE_HEADER] & (1u << part)) {
        memcpy(value, area + offsets[part] + (index * size), size);
    } else {
        memset(value, 0, size);
    }
}

static void simnic_x86_vector(const ucontext_t *context,
                              const simnic_x86_t *insn, uint8_t *value)
{
    if (insn->reg >= 16) {
        simnic_xsave_read(context, SIMNIC_XSAVE_ZMM_16, insn->reg - 16,
                          4 * SIMNIC_XMM_SIZE, value);
        return;
    }

    memcpy(value, &context->uc_mcontext.fpregs->_xmm[insn->reg],
           SIMNIC_XMM_SIZE);
    if (insn->vector_size > SIMNIC_XMM_SIZE) {
        simnic_xsave_read(context, SIMNIC_XSAVE_YMM_HIGH, insn->reg,
                          SIMNIC_XMM_SIZE, value + SIMNIC_XMM_SIZE);
    }

    if (insn->vector_size > 2 * SIMNIC_XMM_SIZE) {
        simnic_xsave_read(context, SIMNIC_XSAVE_ZMM_HIGH, insn->reg,
                          2 * SIMNIC_XMM_SIZE, value + (2 * SIMNIC_XMM_SIZE));
    }
}

static uint32_t simnic_x86_word_size(const simnic_x86_t *insn)
{
    return insn->wide ? 8 : 4;
}

static bool simnic_x86_store_vector(const ucontext_t *context,
                                    simnic_x86_t *insn, simnic_store_t *store)
{
    uint8_t value[4 * SIMNIC_XMM_SIZE];
    size_t lane = 0;

    store->size = insn->vector_size;
    switch (insn->opcode) {
    case SIMNIC_X86_MOVUPS:
        if (insn->prefix > 0x66) {
            store->size = (insn->prefix == 0xf2) ? 8 : 4;
        }
        break;
    case SIMNIC_X86_MOVAPS:
    case SIMNIC_X86_MOVNTPS:
        break;
    case SIMNIC_X86_MOVDQ:
    case SIMNIC_X86_MOVNTDQ:
        /* Without a prefix these are MMX */
        store->size = (insn->prefix != 0) ? store->size : 0;
        break;
    case SIMNIC_X86_MOVLPS:
    case SIMNIC_X86_MOVHPS:
    case SIMNIC_X86_MOVQ:
        store->size = 8;
        lane        = insn->opcode == SIMNIC_X86_MOVHPS;
        break;
    case SIMNIC_X86_MOVD:
        store->size = (insn->prefix == 0x66) ? simnic_x86_word_size(insn) : 0;
        break;
    case SIMNIC_X86_PEXTR:
        store->size = simnic_x86_word_size(insn);
        lane        = *insn->next++ % (insn->vector_size / store->size);
        break;
    case SIMNIC_X86_EXTRACT_F:
    case SIMNIC_X86_EXTRACT_I:
        store->size = SIMNIC_XMM_SIZE;
        lane        = *insn->next++ % (insn->vector_size / store->size);
        break;
    default:
        return false;
    }

    simnic_x86_vector(context, insn, value);
    memcpy(store->data, value + (lane * store->size), store->size);
    return (store->size != 0) && !insn->masked;
}

static bool
simnic_x86_store(ucontext_t *context, simnic_x86_t *insn, simnic_store_t *store)
{
    static const int names[] = {REG_RAX, REG_RCX, REG_RDX, REG_RBX,
                                REG_RSP, REG_RBP, REG_RSI, REG_RDI,
                                REG_R8,  REG_R9,  REG_R10, REG_R11,
                                REG_R12, REG_R13, REG_R14, REG_R15};
    uint64_t value = context->uc_mcontext.gregs[names[insn->reg % 16]];
    int32_t immediate;

    store->size = (insn->prefix == 0x66) ? 2 : simnic_x86_word_size(insn);
    switch (insn->opcode) {
    case SIMNIC_X86_MOV_BYTE:
        store->size = 1;
        break;
    case SIMNIC_X86_MOV:
    case SIMNIC_X86_MOVNTI:
    case SIMNIC_X86_XCHG: /* a sequentially consistent store */
        break;
    case SIMNIC_X86_MOVBE:
        value = __builtin_bswap64(value) >> (64 - (8 * store->size));
        break;
    case SIMNIC_X86_MOV_IMM:
        memcpy(&immediate, insn->next, sizeof(immediate));
        insn->next += SIMNIC_MIN(store->size, sizeof(immediate));
        value = immediate;
        break;
    default:
        return simnic_x86_store_vector(context, insn, store);
    }

    memcpy(store->data, &value, sizeof(value));
    return true;
}

static bool simnic_x86_store_string(greg_t *regs, const simnic_x86_t *insn,
                                    simnic_store_t *store)
{
    bool repeated = insn->prefix == 0xf3;
    uint64_t size = (uint64_t)(repeated ? regs[REG_RCX] : 1) *
                    ((insn->opcode == SIMNIC_X86_MOVS_BYTE) ?
                             1 :
                             simnic_x86_word_size(insn));

    if (size > sizeof(store->data)) {
        return false;
    }

    store->size = size;
    memcpy(store->data, simnic_pointer(regs[REG_RSI]), size);
    regs[REG_RSI] += (greg_t)size;
    regs[REG_RDI] += (greg_t)size;
    regs[REG_RCX] = repeated ? 0 : regs[REG_RCX];
    return true;
}

bool simnic_store_emulate(ucontext_t *context, simnic_store_t *store)
{
    greg_t *regs      = context->uc_mcontext.gregs;
    simnic_x86_t insn = {.next        = simnic_pointer(regs[REG_RIP]),
                         .vector_size = SIMNIC_XMM_SIZE};
    bool known;

    simnic_x86_decode_opcode(&insn);
    if ((insn.opcode == SIMNIC_X86_MOVS) ||
        (insn.opcode == SIMNIC_X86_MOVS_BYTE)) {
        known = simnic_x86_store_string(regs, &insn, store);
    } else {
        simnic_x86_decode_operands(&insn);
        known = simnic_x86_store(context, &insn, store);
    }

    if (known) {
        regs[REG_RIP] = (greg_t)insn.next;
    }

    return known;
}

#else

bool simnic_store_emulate(ucontext_t *context, simnic_store_t *store)
{
    return false;
}

#endif
