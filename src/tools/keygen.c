/* SPDX-License-Identifier: BSD-3-Clause */

#include "config.h"

#include "keygen.h"

#include "findings.h"
#include "output.h"

#include <uct/ib/ccbuf/crypto/keyfile.h>

#include <errno.h>
#include <fcntl.h>
#include <linux/magic.h>
#include <stdio.h>
#include <string.h>
#include <sys/random.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <unistd.h>

#define INFO_KEYGEN_MODE (S_IRUSR | S_IWUSR)


/* One line of hex, to which others can be added. Returns an errno. */
static int info_keygen_write(int fd)
{
    char line[(2 * UCT_CCBUF_JOB_KEY_SIZE) + 1];
    uint8_t key[UCT_CCBUF_JOB_KEY_SIZE];
    size_t done = 0, i;
    ssize_t count;

    /* The umask may have taken the owner's rights away */
    if ((fchmod(fd, INFO_KEYGEN_MODE) != 0) ||
        (getentropy(key, sizeof(key)) != 0)) {
        return errno;
    }

    for (i = 0; i < sizeof(key); ++i) {
        snprintf(line + (2 * i), sizeof(line) - (2 * i), "%02x", key[i]);
    }

    line[sizeof(line) - 1] = '\n';
    while ((done < sizeof(line)) &&
           ((count = write(fd, line + done, sizeof(line) - done)) > 0)) {
        done += count;
    }

    explicit_bzero(key, sizeof(key));
    explicit_bzero(line, sizeof(line));
    return ((done == sizeof(line)) && (fsync(fd) == 0)) ? 0 : errno;
}

static int info_keygen_is_in_memory(int fd)
{
    struct statfs system;

    return (fstatfs(fd, &system) == 0) &&
           ((system.f_type == TMPFS_MAGIC) || (system.f_type == RAMFS_MAGIC));
}

void info_keygen_run(const char *path)
{
    int fd = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC,
                  INFO_KEYGEN_MODE);
    int is_in_memory, error;

    if (fd < 0) {
        info_error("cannot create '%s': %s%s", path, strerror(errno),
                   (errno == EEXIST) ? "; a file is never overwritten" : "");
        return;
    }

    is_in_memory = info_keygen_is_in_memory(fd);
    error        = info_keygen_write(fd);
    if ((close(fd) != 0) && (error == 0)) {
        error = errno;
    }

    if (error != 0) {
        unlink(path);
        info_error("cannot write '%s': %s", path, strerror(error));
        return;
    }

    info_output_string("key_file", "%s", path);
    if (!is_in_memory) {
        info_warn("the key is not on a tmpfs; the host can read it unless that "
                  "storage is encrypted inside the guest");
    }
}
