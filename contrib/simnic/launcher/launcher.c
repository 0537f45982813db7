/* SPDX-License-Identifier: BSD-3-Clause */

/* The simnic command: runs a program on a fresh fabric, or shows its counters.
 */

#include "core/fabric.h"

#include <errno.h>
#include <ftw.h>
#include <inttypes.h>
#include <libgen.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/statvfs.h>
#include <sys/wait.h>
#include <unistd.h>

/* As env(1) has them */
#define SIMNIC_EXIT_FAILURE    125
#define SIMNIC_EXIT_CANNOT_RUN 126
#define SIMNIC_EXIT_NOT_FOUND  127

#define SIMNIC_MIN_SHM_SPACE (1ull << 30)

#define SIMNIC_PRINT_COUNTER(_name) \
    printf(#_name " %" PRIu64 "\n", counters._name);

/* The default comes first */
static const struct simnic_nic {
    const char *name;
    bool coco;
    bool hardened;
    bool is_efa;
} simnic_nics[] = {{"coco", .coco = true},
                   {"hardened", .coco = true, .hardened = true},
                   {"plain", .coco = false},
                   {"efa", .is_efa = true},
                   {"efa-coco", .coco = true, .is_efa = true}};

static const char simnic_usage[] =
        "usage: simnic [--nic coco|hardened|plain|efa|efa-coco] "
        "[--topology FILE]\n"
        "              -- COMMAND [ARGUMENT...]\n"
        "       simnic stats [DEVICE]\n";


static int simnic_fail(const char *action, const char *subject)
{
    fprintf(stderr, "simnic: cannot %s %s: %s\n", action, subject,
            strerror(errno));
    return SIMNIC_EXIT_FAILURE;
}

static int simnic_stats(const char *device)
{
    const simnic_fabric_t *fabric = simnic_fabric_map();
    simnic_counters_t counters;
    uint32_t slot;
    int index;

    if (fabric == NULL) {
        return simnic_fail("open", "the fabric (run this under 'simnic --')");
    }

    counters              = fabric->counters;
    counters.shared_bytes = 0;
    for (slot = 1; slot <= fabric->tables[SIMNIC_KIND_process].last_used;
         ++slot) {
        if (simnic_process_is_alive(&fabric->process[slot])) {
            counters.shared_bytes +=
                    fabric->process[slot].counters.shared_bytes;
        }
    }

    if (device != NULL) {
        index = simnic_device_by_name(fabric, device);
        if (index < 0) {
            errno = ENODEV;
            return simnic_fail("find", device);
        }

        counters = fabric->devices[index].counters;
    }

    SIMNIC_FOREACH_COUNTER(SIMNIC_PRINT_COUNTER)
    return 0;
}

/* The library lies where libtool builds it, or where it was installed. */
static int simnic_find_library(char library[PATH_MAX])
{
    char self[PATH_MAX / 2] = {0};
    const char *folder;

    if (readlink("/proc/self/exe", self, sizeof(self) - 1) < 0) {
        return simnic_fail("read", "/proc/self/exe");
    }

    folder = dirname(self);
    snprintf(library, PATH_MAX, "%s/.libs/libsimnic.so", folder);
    if (access(library, R_OK) != 0) {
        snprintf(library, PATH_MAX, "%s/libsimnic.so", SIMNIC_LIBRARY_DIR);
    }

    if (access(library, R_OK) != 0) {
        return simnic_fail("find", library);
    }

    if (strpbrk(library, " :") != NULL) {
        errno = EINVAL;
        return simnic_fail("preload a path with a space or colon,", library);
    }

    return 0;
}

static int simnic_set_preload(void)
{
    const char *old = getenv("LD_PRELOAD");
    char library[PATH_MAX];
    char *preload;
    int ret;

    ret = simnic_find_library(library);
    if ((ret != 0) || ((old != NULL) && (strstr(old, library) != NULL))) {
        return ret;
    }

    if (asprintf(&preload, "%s%s%s", (old != NULL) ? old : "",
                 (old != NULL) ? ":" : "", library) < 0) {
        return simnic_fail("set", "LD_PRELOAD");
    }

    setenv("LD_PRELOAD", preload, 1);
    free(preload);
    return 0;
}

/* The heap lives in this folder, and a container's /dev/shm may be tiny. */
static const char *simnic_parent_folder(void)
{
    const char *tmpdir = getenv("TMPDIR");
    struct statvfs shm;

    if ((access("/dev/shm", W_OK) == 0) && (statvfs("/dev/shm", &shm) == 0) &&
        (shm.f_bavail * shm.f_frsize >= SIMNIC_MIN_SHM_SPACE)) {
        return "/dev/shm";
    }

    return ((tmpdir != NULL) && (tmpdir[0] != '\0')) ? tmpdir : "/tmp";
}

static int simnic_remove(const char *path, const struct stat *status, int type,
                         struct FTW *position)
{
    remove(path);
    return 0;
}

/* Returns the command's wait status. All signals are blocked. */
static int simnic_supervise(char **command, const sigset_t *original_mask)
{
    siginfo_t info;
    sigset_t all;
    pid_t child;
    int status;

    child = fork();
    if (child < 0) {
        return W_EXITCODE(simnic_fail("start", command[0]), 0);
    }

    if (child == 0) {
        sigprocmask(SIG_SETMASK, original_mask, NULL);
        execvp(command[0], command);
        status = (errno == ENOENT) ? SIMNIC_EXIT_NOT_FOUND :
                                     SIMNIC_EXIT_CANNOT_RUN;
        simnic_fail("run", command[0]);
        _exit(status);
    }

    sigfillset(&all);
    while (waitpid(child, &status, WNOHANG) == 0) {
        if ((sigwaitinfo(&all, &info) < 0) || (info.si_signo == SIGCHLD)) {
            continue;
        }

        /* A terminal has signalled the whole process group already */
        if (info.si_code != SI_KERNEL) {
            kill(child, info.si_signo);
        }

        if (info.si_signo == SIGTSTP) {
            raise(SIGSTOP);
        }
    }

    return status;
}

static int simnic_exit_as(int status)
{
    const struct rlimit no_core = {0, 0};
    sigset_t mask;

    if (WIFEXITED(status)) {
        return WEXITSTATUS(status);
    }

    setrlimit(RLIMIT_CORE, &no_core);
    signal(WTERMSIG(status), SIG_DFL);
    sigemptyset(&mask);
    sigaddset(&mask, WTERMSIG(status));
    sigprocmask(SIG_UNBLOCK, &mask, NULL);
    raise(WTERMSIG(status));
    return 128 + WTERMSIG(status);
}

static int simnic_build(const char *folder, const struct simnic_nic *nic,
                        const char *topology)
{
    simnic_fabric_t *fabric = simnic_fabric_create();
    simnic_device_t *device;
    unsigned i;

    if (fabric == NULL) {
        return simnic_fail("create a fabric in", folder);
    }

    if (topology == NULL) {
        simnic_topology_default(fabric, nic->is_efa);
    } else if (!simnic_topology_read(fabric, topology)) {
        return SIMNIC_EXIT_FAILURE;
    }

    for (i = 0; i < fabric->num_devices; ++i) {
        device       = &fabric->devices[i];
        device->coco = nic->coco &&
                       (device->is_efa ? nic->is_efa : !device->is_plain);
        device->hardened = nic->hardened && device->coco;
    }

    return (simnic_fabric_publish(fabric) == 0) ?
                   0 :
                   simnic_fail("create devices in", folder);
}

static int
simnic_run(const struct simnic_nic *nic, const char *topology, char **command)
{
    char folder[PATH_MAX], path[PATH_MAX];
    sigset_t all, original_mask;
    int status;

    status = simnic_set_preload();
    if (status != 0) {
        return status;
    }

    signal(SIGCHLD, SIG_DFL);
    sigfillset(&all);
    sigprocmask(SIG_BLOCK, &all, &original_mask);

    /* The library compares this path with those in /proc, which are canonical
     */
    snprintf(path, sizeof(path), "%s/simnic.XXXXXX", simnic_parent_folder());
    if ((mkdtemp(path) == NULL) || (realpath(path, folder) == NULL)) {
        return simnic_fail("create", path);
    }

    setenv(SIMNIC_FABRIC_VARIABLE, folder, 1);
    setenv("SIMNIC_NIC", nic->name, 1);
    setenv("SYSFS_PATH", simnic_path(path, "sys"), 1);
    status = simnic_build(folder, nic, topology);
    status = (status == 0) ? simnic_supervise(command, &original_mask) :
                             W_EXITCODE(status, 0);

    nftw(folder, simnic_remove, 16, FTW_DEPTH | FTW_PHYS);
    return simnic_exit_as(status);
}

static const struct simnic_nic *simnic_nic_by_name(const char *name)
{
    size_t i;

    for (i = 0; i < sizeof(simnic_nics) / sizeof(simnic_nics[0]); ++i) {
        if (strcmp(name, simnic_nics[i].name) == 0) {
            return &simnic_nics[i];
        }
    }

    return NULL;
}

int main(int argc, char **argv)
{
    const char *nic      = simnic_nics[0].name;
    const char *topology = NULL;
    int next;

    if (((argc == 2) || (argc == 3)) && (strcmp(argv[1], "stats") == 0)) {
        return simnic_stats(argv[2]);
    }

    if ((argc == 2) && (strcmp(argv[1], "--help") == 0)) {
        fputs(simnic_usage, stdout);
        return 0;
    }

    for (next = 1; next + 1 < argc; next += 2) {
        if (strcmp(argv[next], "--nic") == 0) {
            nic = argv[next + 1];
        } else if (strcmp(argv[next], "--topology") == 0) {
            topology = argv[next + 1];
        } else {
            break;
        }
    }

    if (simnic_nic_by_name(nic) == NULL) {
        fprintf(stderr,
                "simnic: --nic is coco, hardened, plain, efa or efa-coco, not "
                "'%s'\n",
                nic);
        return SIMNIC_EXIT_FAILURE;
    }

    if ((argc < next + 2) || (strcmp(argv[next], "--") != 0)) {
        fputs(simnic_usage, stderr);
        return SIMNIC_EXIT_FAILURE;
    }

    return simnic_run(simnic_nic_by_name(nic), topology, argv + next + 1);
}
