/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * The trap engine's hold on SIGBUS. Once installed, the handler stays: what the
 * program asks for that signal is only noted, and gets every SIGBUS that is no
 * doorbell. So crash handlers work, whenever they are set.
 */

#include "kernel/driver.h"

#include <stdlib.h>

static bool simnic_trap_installed;
static struct sigaction simnic_program_action;


static void simnic_trap_pass_on(int sig, siginfo_t *info, ucontext_t *context)
{
    const struct sigaction action = simnic_program_action;
    const struct sigaction fatal  = {.sa_handler = SIG_DFL};
    sigset_t mask;

    if ((action.sa_handler == SIG_IGN) && (info->si_code <= 0)) {
        return;
    }

    if ((action.sa_handler == SIG_DFL) || (action.sa_handler == SIG_IGN)) {
        SIMNIC_NEXT(sigaction)(sig, &fatal, NULL);
        raise(sig);
        return;
    }

    if (action.sa_flags & SA_RESETHAND) {
        simnic_program_action = fatal;
    }

    sigorset(&mask, &context->uc_sigmask, &action.sa_mask);
    pthread_sigmask(SIG_SETMASK, &mask, NULL);
    if (action.sa_flags & SA_SIGINFO) {
        action.sa_sigaction(sig, info, context);
    } else {
        action.sa_handler(sig);
    }
}

static bool simnic_trap_doorbell(uintptr_t address, ucontext_t *context)
{
    simnic_store_t store;
    simnic_uar_t *uar;
    bool handled;

    simnic_lock();
    uar     = simnic_uar_by_address(address);
    handled = (uar != NULL) && simnic_store_emulate(context, &store);
    if (handled) {
        simnic_driver_of(&uar->object)
                ->uar_store(uar, address % simnic.page_size, &store);
        /* On a busy machine this gets to it sooner than the worker does */
        simnic_worker_run_due();
    } else if (uar != NULL) {
        simnic_violation(
                &uar->object,
                "a doorbell page was read, or written by an instruction "
                "that the trap engine does not know");
    }

    simnic_unlock();
    return handled;
}

static void simnic_trap_handler(int sig, siginfo_t *info, void *context)
{
    int saved_errno = errno;
    bool handled    = (info->si_code == BUS_ADRERR) && (simnic.self != 0) &&
                   simnic_trap_doorbell((uintptr_t)info->si_addr, context);

    errno = saved_errno;
    if (!handled) {
        simnic_trap_pass_on(sig, info, context);
    }
}

void simnic_trap_install(void)
{
    struct sigaction action = {.sa_sigaction = simnic_trap_handler,
                               .sa_flags     = SA_SIGINFO | SA_RESTART};

    if (!simnic_trap_installed) {
        sigfillset(&action.sa_mask);
        SIMNIC_NEXT(sigaction)(SIGBUS, &action, &simnic_program_action);
        simnic_trap_installed = true;
    }
}

SIMNIC_EXPORT int
sigaction(int sig, const struct sigaction *act, struct sigaction *oact)
{
    struct sigaction previous;

    if ((sig != SIGBUS) || !simnic_trap_installed) {
        return SIMNIC_NEXT(sigaction)(sig, act, oact);
    }

    previous = simnic_program_action;
    if (act != NULL) {
        simnic_program_action = *act;
    }

    if (oact != NULL) {
        *oact = previous;
    }

    return 0;
}

SIMNIC_EXPORT sighandler_t signal(int sig, sighandler_t handler)
{
    struct sigaction action = {.sa_handler = handler, .sa_flags = SA_RESTART};

    if ((sig != SIGBUS) || !simnic_trap_installed) {
        return SIMNIC_NEXT(signal)(sig, handler);
    }

    sigaction(sig, &action, &action);
    return action.sa_handler;
}

/* A fault kills a thread that blocks SIGBUS, and threads often block all. */
static const sigset_t *
simnic_mask_filter(int how, const sigset_t *mask, sigset_t *copy)
{
    if ((mask == NULL) || (how == SIG_UNBLOCK)) {
        return mask;
    }

    *copy = *mask;
    sigdelset(copy, SIGBUS);
    return copy;
}

SIMNIC_EXPORT int
pthread_sigmask(int how, const sigset_t *mask, sigset_t *oldmask)
{
    sigset_t copy;

    return SIMNIC_NEXT(pthread_sigmask)(how,
                                        simnic_mask_filter(how, mask, &copy),
                                        oldmask);
}

SIMNIC_EXPORT int sigprocmask(int how, const sigset_t *set, sigset_t *oset)
{
    sigset_t copy;

    return SIMNIC_NEXT(sigprocmask)(how, simnic_mask_filter(how, set, &copy),
                                    oset);
}
