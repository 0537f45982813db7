/* SPDX-License-Identifier: BSD-3-Clause */

#include "config.h"

#include "guard.h"

#include <ucs/sys/compiler_def.h>

#include <pthread.h>
#include <setjmp.h>
#include <signal.h>
#include <stdint.h>
#include <sys/mman.h>
#include <ucontext.h>
#include <unistd.h>

/*
 * A program may put a handler of its own in front of ours, and pass on to ours
 * what it does not want. If we then went in front again with the same function,
 * the two would call each other for ever. So each time takes a new function,
 * which has its own predecessor.
 */
#define UCS_GUARD_LAYERS 8

#define UCS_GUARD_DEFINE_HANDLER(_layer) \
    static void ucs_guard_handler##_layer(int number, siginfo_t *info, \
                                          void *context) \
    { \
        ucs_guard_handle(_layer, number, info, context); \
    }

/* The compiler's own jump takes 5 instructions to prepare, and libc's 40. But a
 * sanitizer must see the jump, and clang has it for few processors. */
#if defined(__x86_64__) && !defined(__clang__) && \
        !defined(__SANITIZE_ADDRESS__) && !defined(__SANITIZE_THREAD__)
typedef void *ucs_guard_exit_t[5];
#define ucs_guard_set_exit(_exit) __builtin_setjmp(_exit)
#define ucs_guard_leave(_exit)    __builtin_longjmp(_exit, 1)
#else
typedef sigjmp_buf ucs_guard_exit_t;
#define ucs_guard_set_exit(_exit) sigsetjmp(_exit, 0)
#define ucs_guard_leave(_exit)    siglongjmp(_exit, 1)
#endif


typedef struct {
    ucs_guard_exit_t exit;
    const char *address;
    size_t length;
} ucs_guard_t;


typedef struct {
    int number;
    unsigned layers; /* How many have been installed */
    struct sigaction previous[UCS_GUARD_LAYERS];
} ucs_guard_signal_t;


/* The guard of one instance of the module */
struct ucs_guard_instance {
    void (*install)(void);
    void (*catch_fault)(const siginfo_t *info, void *context);
    ucs_guard_instance_t *next; /* Atomic; from the first instance on */
};


static void ucs_guard_install_own(void);
static void ucs_guard_catch(const siginfo_t *info, void *context);

static ucs_guard_instance_t ucs_guard_own    = {ucs_guard_install_own,
                                                ucs_guard_catch, NULL};
static ucs_guard_instance_t *ucs_guard_first = &ucs_guard_own;

static pthread_mutex_t ucs_guard_lock         = PTHREAD_MUTEX_INITIALIZER;
static ucs_guard_signal_t ucs_guard_signals[] = {{.number = SIGSEGV},
                                                 {.number = SIGBUS}};

/* Any other model may allocate when a handler first reads it */
static __thread ucs_guard_t *volatile ucs_guard_current
        __attribute__((tls_model("initial-exec")));


/* Does what the kernel would have done for that action */
static void ucs_guard_pass_on(struct sigaction *previous, int number,
                              siginfo_t *info, void *context)
{
    const struct sigaction fatal = {.sa_handler = SIG_DFL};
    struct sigaction action      = *previous;

    if ((action.sa_handler == SIG_IGN) && (info->si_code <= 0)) {
        return;
    }

    if ((action.sa_handler == SIG_DFL) || (action.sa_handler == SIG_IGN)) {
        /* A fault comes again on return, which leaves a true core dump */
        sigaction(number, &fatal, NULL);
        if (info->si_code <= 0) {
            raise(number);
        }

        return;
    }

    if (action.sa_flags & SA_RESETHAND) {
        *previous = fatal;
    }

    if (!(action.sa_flags & SA_NODEFER)) {
        sigaddset(&action.sa_mask, number);
    }

    pthread_sigmask(SIG_BLOCK, &action.sa_mask, NULL);
    if (action.sa_flags & SA_SIGINFO) {
        action.sa_sigaction(number, info, context);
    } else {
        action.sa_handler(number);
    }
}

/* Returns only if the fault is not this instance's */
static void ucs_guard_catch(const siginfo_t *info, void *context)
{
    ucs_guard_t *guard = ucs_guard_current;

    if ((guard != NULL) && (info->si_code > 0) &&
        ((size_t)UCS_PTR_BYTE_DIFF(guard->address, info->si_addr) <
         guard->length)) {
        /* Restored here, so that an access need not save it */
        pthread_sigmask(SIG_SETMASK, &((ucontext_t *)context)->uc_sigmask,
                        NULL);
        ucs_guard_leave(guard->exit);
    }
}

static void
ucs_guard_handle(unsigned layer, int number, siginfo_t *info, void *context)
{
    const ucs_guard_instance_t *instance;

    for (instance = &ucs_guard_own; instance != NULL;
         instance = __atomic_load_n(&instance->next, __ATOMIC_ACQUIRE)) {
        instance->catch_fault(info, context);
    }

    ucs_guard_pass_on(&ucs_guard_signals[number == SIGBUS].previous[layer],
                      number, info, context);
}

UCS_GUARD_DEFINE_HANDLER(0)
UCS_GUARD_DEFINE_HANDLER(1)
UCS_GUARD_DEFINE_HANDLER(2)
UCS_GUARD_DEFINE_HANDLER(3)
UCS_GUARD_DEFINE_HANDLER(4)
UCS_GUARD_DEFINE_HANDLER(5)
UCS_GUARD_DEFINE_HANDLER(6)
UCS_GUARD_DEFINE_HANDLER(7)

static void ucs_guard_install_for(ucs_guard_signal_t *signal)
{
    static void (*const handlers[UCS_GUARD_LAYERS])(int, siginfo_t *, void *) =
            {ucs_guard_handler0, ucs_guard_handler1, ucs_guard_handler2,
             ucs_guard_handler3, ucs_guard_handler4, ucs_guard_handler5,
             ucs_guard_handler6, ucs_guard_handler7};
    struct sigaction ours = {.sa_flags = SA_SIGINFO | SA_ONSTACK | SA_NODEFER |
                                         SA_RESTART};
    struct sigaction current;
    unsigned layer;

    if (sigaction(signal->number, NULL, &current) != 0) {
        return;
    }

    for (layer = 0; layer < signal->layers; ++layer) {
        if (current.sa_sigaction == handlers[layer]) {
            return;
        }
    }

    /* The default action passes nothing on, so it can have its old layer back
     */
    for (layer = 0; layer < signal->layers; ++layer) {
        if ((current.sa_handler == SIG_DFL) &&
            (signal->previous[layer].sa_handler == SIG_DFL)) {
            break;
        }
    }

    if (layer < UCS_GUARD_LAYERS) {
        signal->layers += layer == signal->layers;
        signal->previous[layer] = current;
        ours.sa_sigaction       = handlers[layer];
        sigaction(signal->number, &ours, NULL);
    }
}

static void ucs_guard_install_own(void)
{
    pthread_mutex_lock(&ucs_guard_lock);
    ucs_guard_install_for(&ucs_guard_signals[0]);
    ucs_guard_install_for(&ucs_guard_signals[1]);
    pthread_mutex_unlock(&ucs_guard_lock);
}

void ucs_guard_install(void)
{
    ucs_guard_first->install();
}

ucs_guard_instance_t *ucs_guard_instance(void)
{
    return ucs_guard_first;
}

void ucs_guard_join(ucs_guard_instance_t *first)
{
    ucs_guard_first = first;
    while (!__atomic_compare_exchange_n(&first->next, &ucs_guard_own.next,
                                        &ucs_guard_own, 0, __ATOMIC_RELEASE,
                                        __ATOMIC_RELAXED)) {
    }
}

void ucs_guard_disown(void)
{
    pthread_mutex_init(&ucs_guard_lock, NULL);
}

int ucs_guard_call(const void *address, size_t length, ucs_guard_func_t func,
                   void *arg)
{
    ucs_guard_t guard;

    guard.address = address;
    guard.length  = length;
    if (ucs_guard_set_exit(guard.exit) != 0) {
        ucs_guard_current = NULL;
        return 0;
    }

    ucs_guard_current = &guard;
    func(arg);
    ucs_guard_current = NULL;
    return 1;
}

/* UCP rounds a range outwards, so the byte may be another object's */
__attribute__((no_sanitize("address", "thread"))) static void
ucs_guard_touch(void *byte)
{
    (void)*(const volatile char *)byte;
}

int ucs_guard_probe(const void *address, size_t length)
{
    size_t offset = (uintptr_t)address % getpagesize();
    char *first   = (char *)address;

    /* With this flag msync() only looks for gaps between the mappings */
    return (msync(first - offset, offset + length, MS_ASYNC) == 0) &&
           ucs_guard_call(first, length, ucs_guard_touch, first) &&
           ucs_guard_call(first, length, ucs_guard_touch, first + length - 1);
}
