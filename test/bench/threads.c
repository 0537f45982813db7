/* SPDX-License-Identifier: BSD-3-Clause */

#include "threads.h"
#include "uct_ifaces.h"

#include <dirent.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define LINE_SIZE 128

/* Returns 0 if the thread has ended meanwhile */
static int thread_read(pid_t thread, const char *file_name, char *line)
{
    FILE *file;
    int is_read;

    snprintf(line, LINE_SIZE, "/proc/self/task/%d/%s", thread, file_name);
    file = fopen(line, "re");
    if (file == NULL) {
        return 0;
    }

    is_read = fgets(line, LINE_SIZE, file) != NULL;
    fclose(file);
    *strchrnul(line, '\n') = '\0';
    return is_read;
}

static DIR *threads_list(void)
{
    DIR *list = opendir("/proc/self/task");

    pair_expect("listing the threads", list != NULL);
    return list;
}

/* Returns 0 at the end of the list, and closes it */
static pid_t threads_next(DIR *list, const char *name)
{
    const struct dirent *entry;
    char line[LINE_SIZE];
    pid_t thread;

    while ((entry = readdir(list)) != NULL) {
        thread = (pid_t)strtol(entry->d_name, NULL, 10);
        if ((thread != 0) && (thread != gettid()) &&
            thread_read(thread, "comm", line) &&
            ((name != NULL) ? (strcmp(line, name) == 0) :
                              (strcmp(line, THREAD_SIMULATOR) != 0))) {
            return thread;
        }
    }

    closedir(list);
    return 0;
}

/* schedstat has the time on a CPU, the time waiting for one, and the turns */
thread_usage_t threads_usage(const char *name)
{
    thread_usage_t usage = {0, 0};
    DIR *list            = threads_list();
    char line[LINE_SIZE];
    pid_t thread;

    while ((thread = threads_next(list, name)) != 0) {
        pair_expect("reading a thread's schedstat",
                    thread_read(thread, "schedstat", line));
        usage.nsec += strtoll(line, NULL, 10);
        usage.turns += strtoll(strrchr(line, ' '), NULL, 10);
    }

    return usage;
}

void threads_pin(const char *name, const char *cpu)
{
    DIR *list = threads_list();
    cpu_set_t set;
    pid_t thread;

    CPU_ZERO(&set);
    CPU_SET(strtoul(cpu, NULL, 10), &set);
    while ((thread = threads_next(list, name)) != 0) {
        pair_expect("pinning a thread",
                    sched_setaffinity(thread, sizeof(set), &set) == 0);
    }
}
