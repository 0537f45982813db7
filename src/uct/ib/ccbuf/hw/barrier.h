/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * Ordering against the device. A compiler's atomics order CPUs only: on Arm and
 * POWER the device lies outside the domain that they cover.
 */

#ifndef UCT_CCBUF_BARRIER_H_
#define UCT_CCBUF_BARRIER_H_

/* NOLINTNEXTLINE(bugprone-macro-parentheses): it must be a bare literal */
#define UCT_CCBUF_BARRIER(_insn) __asm__ volatile(_insn : : : "memory")

/*
 * to_device:   earlier stores to memory reach the device before later ones.
 * from_device: later loads see what the device wrote before what was just read.
 * doorbell:    all earlier stores, write-combining ones too, have left the CPU.
 */
#if defined(__x86_64__)
#define uct_ccbuf_barrier_to_device()   UCT_CCBUF_BARRIER("")
#define uct_ccbuf_barrier_from_device() UCT_CCBUF_BARRIER("")
#define uct_ccbuf_barrier_doorbell()    UCT_CCBUF_BARRIER("sfence")
#elif defined(__aarch64__)
#define uct_ccbuf_barrier_to_device()   UCT_CCBUF_BARRIER("dmb oshst")
#define uct_ccbuf_barrier_from_device() UCT_CCBUF_BARRIER("dmb oshld")
#define uct_ccbuf_barrier_doorbell()    UCT_CCBUF_BARRIER("dsb st")
#elif defined(__powerpc64__)
#define uct_ccbuf_barrier_to_device()   UCT_CCBUF_BARRIER("sync")
#define uct_ccbuf_barrier_from_device() UCT_CCBUF_BARRIER("lwsync")
#define uct_ccbuf_barrier_doorbell()    UCT_CCBUF_BARRIER("sync")
#else
#error "ccbuf has no device barriers for this architecture"
#endif

/* A post happens before the completions that it causes, also in another thread.
 * ThreadSanitizer cannot see the device, so it has to be told. */
#ifdef __SANITIZE_THREAD__
#include <sanitizer/tsan_interface.h>
extern char uct_ccbuf_the_wire;
#define uct_ccbuf_note_post()       __tsan_release(&uct_ccbuf_the_wire)
#define uct_ccbuf_note_completion() __tsan_acquire(&uct_ccbuf_the_wire)
#else
#define uct_ccbuf_note_post()
#define uct_ccbuf_note_completion()
#endif

#endif
