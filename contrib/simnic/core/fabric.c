/* SPDX-License-Identifier: BSD-3-Clause */

/* Finding the fabric: the part that the library and the launcher share. */

#include "core/fabric.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/futex.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

/* Kept, since a program may change its environment later */
static char simnic_folder[PATH_MAX / 2];


char *simnic_path(char path[PATH_MAX], const char *format, ...)
{
    const char *folder;
    va_list args;
    int length;

    if (simnic_folder[0] == '\0') {
        folder = getenv(SIMNIC_FABRIC_VARIABLE);
        snprintf(simnic_folder, sizeof(simnic_folder), "%s",
                 (folder != NULL) ? folder : "/nonexistent");
    }

    length = snprintf(path, PATH_MAX, "%s/", simnic_folder);
    va_start(args, format);
    vsnprintf(path + length, PATH_MAX - length, format, args);
    va_end(args);
    return path;
}

simnic_fabric_t *simnic_fabric_map(void)
{
    simnic_fabric_t *fabric;
    char path[PATH_MAX];
    int fd;

    fd = open(simnic_path(path, "fabric"), O_RDWR | O_CLOEXEC);
    if (fd < 0) {
        return NULL;
    }

    fabric = mmap(NULL, sizeof(*fabric), PROT_READ | PROT_WRITE, MAP_SHARED, fd,
                  0);
    close(fd);
    if (fabric == MAP_FAILED) {
        return NULL;
    }

    if ((fabric->size != 0) && (fabric->size != sizeof(*fabric))) {
        munmap(fabric, sizeof(*fabric));
        errno = EPROTO;
        return NULL;
    }

    /* A core dump would fill in the sparse tables */
    madvise(fabric, sizeof(*fabric), MADV_DONTDUMP);
    return fabric;
}

int simnic_device_by_name(const simnic_fabric_t *fabric, const char *name)
{
    unsigned i;

    for (i = 0; (name != NULL) && (i < fabric->num_devices); ++i) {
        if (strcmp(name, fabric->devices[i].name) == 0) {
            return (int)i;
        }
    }

    return -1;
}

void simnic_robust_mutex_init(pthread_mutex_t *mutex)
{
    pthread_mutexattr_t attr;

    pthread_mutexattr_init(&attr);
    pthread_mutexattr_setpshared(&attr, PTHREAD_PROCESS_SHARED);
    pthread_mutexattr_setrobust(&attr, PTHREAD_MUTEX_ROBUST);
    pthread_mutex_init(mutex, &attr);
    pthread_mutexattr_destroy(&attr);
}

bool simnic_process_is_alive(const simnic_process_t *process)
{
    /* The kernel clears the owner of a robust futex on exit and on exec. Unlike
     * a look at the pid, this takes no system call and counts zombies dead. */
    return (process->object.slot != 0) &&
           ((__atomic_load_n(&process->alive.__data.__lock, __ATOMIC_RELAXED) &
             FUTEX_TID_MASK) != 0);
}
