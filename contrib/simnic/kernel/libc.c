/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * The functions of libc through which libibverbs and its users find the kernel,
 * and those that the kernel refuses on the heap. Anything else passes through
 * untouched.
 */

/* The fortified headers define some of these functions inline */
#undef _FORTIFY_SOURCE

#include "memory/memory.h"

#include <alloca.h>
#include <dirent.h>
#include <dlfcn.h>
#include <fcntl.h>
#include <infiniband/verbs.h>
#include <linux/netlink.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/uio.h>
#include <unistd.h>

/* It is a character device that anybody may open */
#define SIMNIC_STAND_IN "/dev/zero"

/* Also the start of infiniband_verbs, and of its other siblings */
#define SIMNIC_SYSFS_CLASS "/sys/class/infiniband"

/* The room for another path is taken only when it is needed: a caller may be on
 * a small stack */
#define SIMNIC_REDIRECT(_path) \
    (simnic_is_in_sysfs(_path) ? \
             simnic_path(alloca(PATH_MAX), "%s", (_path) + 1) : \
             simnic_redirect_node(_path))

#define SIMNIC_DEFINE_OPEN(_name) \
    SIMNIC_EXPORT int _name(const char *file, int oflag, ...) \
    { \
        mode_t mode = 0; \
        va_list args; \
\
        if ((oflag & O_CREAT) || ((oflag & O_TMPFILE) == O_TMPFILE)) { \
            va_start(args, oflag); \
            mode = va_arg(args, mode_t); \
            va_end(args); \
        } \
\
        return simnic_is_heap_node(file) ? \
                       simnic_heap_open(oflag) : \
                       SIMNIC_NEXT(_name)(SIMNIC_REDIRECT(file), oflag, mode); \
    }

#define SIMNIC_DEFINE_FORTIFIED_OPEN(_name) \
    SIMNIC_EXPORT int _name(const char *file, int oflag) \
    { \
        return simnic_is_heap_node(file) ? \
                       simnic_heap_open(oflag) : \
                       SIMNIC_NEXT(_name)(SIMNIC_REDIRECT(file), oflag); \
    }

/* For a function whose arguments are a path and one more */
#define SIMNIC_DEFINE_PATH_CALL(_result, _name, _path, _type, _argument) \
    SIMNIC_EXPORT _result _name(const char *(_path), _type(_argument)) \
    { \
        return SIMNIC_NEXT(_name)(SIMNIC_REDIRECT(_path), _argument); \
    }

/* What programs built against glibc before 2.33 call for stat() */
#define SIMNIC_DEFINE_XSTAT(_name) \
    SIMNIC_EXPORT int _name(int version, const char *path, void *status) \
    { \
        return fstatat(AT_FDCWD, SIMNIC_REDIRECT(path), status, 0); \
    }

#define SIMNIC_DEFINE_FSTAT(_name, _older_name, _type) \
    SIMNIC_EXPORT int _name(int fd, _type(*buf)) \
    { \
        return simnic_fstat(fd, (struct stat *)buf); \
    } \
\
    SIMNIC_EXPORT int _older_name(int version, int fd, void *status) \
    { \
        return simnic_fstat(fd, status); \
    }

#define SIMNIC_DEFINE_PROCESS_VM(_name) \
    SIMNIC_EXPORT ssize_t _name(pid_t pid, const struct iovec *lvec, \
                                unsigned long liovcnt, \
                                const struct iovec *rvec, \
                                unsigned long riovcnt, unsigned long flags) \
    { \
        return simnic_refuses_pinning(pid, rvec, riovcnt) ? \
                       -1 : \
                       SIMNIC_NEXT(_name)(pid, lvec, liovcnt, rvec, riovcnt, \
                                          flags); \
    }


void *simnic_next_symbol(void **cache, const char *name)
{
    void *symbol = __atomic_load_n(cache, __ATOMIC_RELAXED);

    if (symbol == NULL) {
        symbol = dlsym(RTLD_NEXT, name);
        __atomic_store_n(cache, symbol, __ATOMIC_RELAXED);
    }

    return symbol;
}

void *simnic_library_symbol(void **cache, const char *library, const char *name)
{
    void *symbol = __atomic_load_n(cache, __ATOMIC_RELAXED);

    if (symbol == NULL) {
        symbol = dlsym(dlopen(library, RTLD_LAZY | RTLD_NOLOAD), name);
        __atomic_store_n(cache, symbol, __ATOMIC_RELAXED);
    }

    return symbol;
}

/* Hidden from the optimizer, since libc declares that some paths are never NULL
 */
__attribute__((noinline)) static bool
simnic_is_in_sysfs(const char *volatile path)
{
    return (path != NULL) &&
           (strncmp(path, SIMNIC_SYSFS_CLASS, strlen(SIMNIC_SYSFS_CLASS)) ==
            0) &&
           (getenv(SIMNIC_FABRIC_VARIABLE) != NULL);
}

static const char *simnic_redirect_node(const char *path)
{
    int device = simnic_device_by_path(path);

    if (simnic_is_heap_node(path) && simnic_heap_exists()) {
        return SIMNIC_STAND_IN;
    }

    if (device < 0) {
        return path;
    }

    simnic_device_opened(device);
    return SIMNIC_STAND_IN;
}

/* A context's descriptor, told by its file's size, is still the node's to
 * ibv_import_device(). */
static int simnic_fstat(int fd, struct stat *status)
{
    int ret;

    if (fd < 0) {
        errno = EBADF;
        return -1;
    }

    ret = fstatat(fd, "", status, AT_EMPTY_PATH);
    return ((ret == 0) && (status->st_size == SIMNIC_FILE_SIZE)) ?
                   fstatat(AT_FDCWD, SIMNIC_STAND_IN, status, 0) :
                   ret;
}

/* The kernel cannot pin the heap's pages. Sets errno when it says so. */
static bool
simnic_refuses_pinning(pid_t pid, const struct iovec *iov, size_t count)
{
    bool refused = false;
    sigset_t mask;
    size_t i;

    if (!simnic_enter(&mask)) {
        return false;
    }

    for (i = 0; (i < count) && !refused; ++i) {
        refused = simnic_heap_overlaps(pid, iov[i].iov_base, iov[i].iov_len);
    }

    simnic_leave(&mask);
    errno = refused ? EFAULT : errno;
    return refused;
}

SIMNIC_DEFINE_OPEN(open)
SIMNIC_DEFINE_OPEN(open64)
SIMNIC_DEFINE_FORTIFIED_OPEN(__open_2)
SIMNIC_DEFINE_FORTIFIED_OPEN(__open64_2)
SIMNIC_DEFINE_PATH_CALL(int, access, name, int, type)
SIMNIC_DEFINE_PATH_CALL(int, stat, file, struct stat *, buf)
SIMNIC_DEFINE_PATH_CALL(int, stat64, file, struct stat64 *, buf)
SIMNIC_DEFINE_PATH_CALL(int, lstat, file, struct stat *, buf)
SIMNIC_DEFINE_PATH_CALL(int, lstat64, file, struct stat64 *, buf)
SIMNIC_DEFINE_PATH_CALL(FILE *, fopen, filename, const char *, modes)
SIMNIC_DEFINE_PATH_CALL(FILE *, fopen64, filename, const char *, modes)
SIMNIC_DEFINE_XSTAT(__xstat)
SIMNIC_DEFINE_XSTAT(__xstat64)
SIMNIC_DEFINE_FSTAT(fstat, __fxstat, struct stat)
SIMNIC_DEFINE_FSTAT(fstat64, __fxstat64, struct stat64)
SIMNIC_DEFINE_PROCESS_VM(process_vm_readv)
SIMNIC_DEFINE_PROCESS_VM(process_vm_writev)

SIMNIC_EXPORT DIR *opendir(const char *name)
{
    return SIMNIC_NEXT(opendir)(SIMNIC_REDIRECT(name));
}

SIMNIC_EXPORT ssize_t readlink(const char *path, char *buf, size_t len)
{
    return SIMNIC_NEXT(readlink)(SIMNIC_REDIRECT(path), buf, len);
}

SIMNIC_EXPORT char *realpath(const char *name, char *resolved)
{
    return SIMNIC_NEXT(realpath)(SIMNIC_REDIRECT(name), resolved);
}

/* NOLINTBEGIN(bugprone-reserved-identifier): what fortified programs call */
SIMNIC_EXPORT ssize_t __readlink_chk(const char *path, char *buf, size_t len,
                                     size_t room)
{
    return SIMNIC_NEXT(__readlink_chk)(SIMNIC_REDIRECT(path), buf, len, room);
}

SIMNIC_EXPORT char *
__realpath_chk(const char *name, char *resolved, size_t room)
{
    return SIMNIC_NEXT(__realpath_chk)(SIMNIC_REDIRECT(name), resolved, room);
}
/* NOLINTEND(bugprone-reserved-identifier) */

SIMNIC_EXPORT ssize_t vmsplice(int fdout, const struct iovec *iov, size_t count,
                               unsigned flags)
{
    bool to_pipe = (fcntl(fdout, F_GETFL) & O_ACCMODE) != O_RDONLY;

    return (to_pipe && simnic_refuses_pinning(getpid(), iov, count)) ?
                   -1 :
                   SIMNIC_NEXT(vmsplice)(fdout, iov, count, flags);
}

/* Where the host has RDMA, libibverbs would list its devices and skip sysfs. */
SIMNIC_EXPORT int socket(int domain, int type, int protocol)
{
    if ((domain == AF_NETLINK) && (protocol == NETLINK_RDMA)) {
        return simnic_smi_socket();
    }

    return SIMNIC_NEXT(socket)(domain, type, protocol);
}

SIMNIC_EXPORT int ioctl(int fd, unsigned long request, ...)
{
    void *argument;
    va_list args;
    int error;

    va_start(args, request);
    argument = va_arg(args, void *);
    va_end(args);

    if ((request == SIMNIC_HEAP_IOCTL) && simnic_is_heap_fd(fd)) {
        return simnic_heap_ioctl(argument);
    }

    if (request != RDMA_VERBS_IOCTL) {
        return SIMNIC_NEXT(ioctl)(fd, request, argument);
    }

    simnic_slow_call();
    error = simnic_cmd_execute(fd, argument);
    if (error != 0) {
        errno = error;
        return -1;
    }

    return 0;
}

/* What Linux has said since 5.12, over the netlink socket that is refused here
 */
SIMNIC_EXPORT enum ibv_fork_status ibv_is_fork_initialized(void)
{
    sigset_t mask;

    /* The first entry reads the settings */
    if (simnic_enter(&mask)) {
        simnic_leave(&mask);
    }

    return simnic.no_fork_copy ?
                   SIMNIC_FROM("libibverbs.so.1", ibv_is_fork_initialized)() :
                   IBV_FORK_UNNEEDED;
}
