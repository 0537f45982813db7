/* SPDX-License-Identifier: BSD-3-Clause */

#include "config.h"

#include "metrics.h"

#include "dump.h"
#include "findings.h"
#include "output.h"
#include "state.h"

#include <inttypes.h>
#include <jansson.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>

#define INFO_METRICS_SOCKETS "/proc/self/net/unix"


typedef struct {
    pid_t pid;
    int has_answered;
    info_state_t state;
} info_process_t;


typedef struct {
    info_process_t *processes;
    unsigned count;
} info_metrics_t;


/* The series of a metric must come together; only the first has its help */
typedef struct {
    const char *name;
    const char *label; /* More than those of the iface, or NULL */
    size_t offset; /* Of the value in an iface */
    int budget; /* That the iface must have, or -1 */
    const char *help;
} info_series_t;


/* clang-format off */
#define INFO_COUNTER(_name) \
    offsetof(info_iface_t, counters[INFO_COUNTER_##_name]), -1

#define INFO_BUDGET(_name, _field) \
    offsetof(info_iface_t, budgets[INFO_BUDGET_##_name]._field), \
    INFO_BUDGET_##_name

static const info_series_t info_metrics_series[] = {
    {"connections", NULL, INFO_COUNTER(CONNECTIONS),
     "Peers that have a link now."},
    {"payload_bytes_total", "route=\"frames\"", INFO_COUNTER(IN_FRAMES),
     "Payload that was sent, or fetched with a get. An RDMA route names the "
     "local and the remote memory."},
    {"payload_bytes_total", "route=\"shared_shared\"",
     INFO_COUNTER(SHARED_SHARED), NULL},
    {"payload_bytes_total", "route=\"private_shared\"",
     INFO_COUNTER(PRIVATE_SHARED), NULL},
    {"payload_bytes_total", "route=\"shared_private\"",
     INFO_COUNTER(SHARED_PRIVATE), NULL},
    {"payload_bytes_total", "route=\"private_private\"",
     INFO_COUNTER(PRIVATE_PRIVATE), NULL},
    {"retransmissions_total", NULL, INFO_COUNTER(RETRANSMISSIONS),
     "Packets that ccbuf sent again, without those of the NIC."},
    {"credit_stalls_total", NULL, INFO_COUNTER(CREDIT_STALLS),
     "Messages that had to wait for a slow receiver."},
    {"rejected_total", NULL, INFO_COUNTER(REJECTED),
     "Datagrams, frames and completions that failed a check."},
    {"message_credit_bytes", "state=\"held\"", INFO_BUDGET(MESSAGE_CREDIT, held),
     "Credit for active messages that peers hold, and that is left to give."},
    {"message_credit_bytes", "state=\"free\"", INFO_BUDGET(MESSAGE_CREDIT, free),
     NULL},
    {"receives", "state=\"held\"", INFO_BUDGET(RECEIVES, held),
     "Receives that are set aside for peers, and that are not."},
    {"receives", "state=\"free\"", INFO_BUDGET(RECEIVES, free), NULL},
    {"leases", "state=\"held\"", INFO_BUDGET(LEASES, held),
     "Staging chunks that peers hold, and that are left to give."},
    {"leases", "state=\"free\"", INFO_BUDGET(LEASES, free), NULL},
    {"iface_shared_memory_bytes", NULL, INFO_BUDGET(SHARED_MEMORY, held),
     "Shared memory in the iface's pools and links."},
    {"budget_holders", "budget=\"message_credit\"",
     INFO_BUDGET(MESSAGE_CREDIT, holders),
     "Peers and pools that hold a part of a budget."},
    {"budget_holders", "budget=\"receives\"", INFO_BUDGET(RECEIVES, holders),
     NULL},
    {"budget_holders", "budget=\"leases\"", INFO_BUDGET(LEASES, holders), NULL},
    {"budget_holders", "budget=\"shared_memory\"",
     INFO_BUDGET(SHARED_MEMORY, holders), NULL},
};
/* clang-format on */


static void info_metrics_add(info_metrics_t *metrics, pid_t pid)
{
    info_process_t *processes;
    unsigned i;

    /* A socket that has been accepted bears its listener's name */
    for (i = 0; i < metrics->count; ++i) {
        if (metrics->processes[i].pid == pid) {
            return;
        }
    }

    processes = reallocarray(metrics->processes, metrics->count + 1,
                             sizeof(*processes));
    if (processes == NULL) {
        info_error("there is no memory for the list of processes");
        return;
    }

    metrics->processes          = processes;
    processes[metrics->count++] = (info_process_t){.pid = pid};
}

/* A line ends in the socket's name, such as " @ccbuf.20884" */
static void info_metrics_find_all(info_metrics_t *metrics)
{
    static const char mark[] = " @ccbuf.";
    FILE *file               = fopen(INFO_METRICS_SOCKETS, "re");
    char *line               = NULL, *name, *end;
    size_t size              = 0;
    unsigned long pid;

    if (file == NULL) {
        info_error("cannot list the processes: " INFO_METRICS_SOCKETS
                   ": %m; mount /proc, or give a PID");
        return;
    }

    while (getline(&line, &size, file) > 0) {
        name = strstr(line, mark);
        pid  = (name != NULL) ? strtoul(name + strlen(mark), &end, 10) : 0;
        if ((pid > 0) && (pid <= INT_MAX) && (*end == '\n')) {
            info_metrics_add(metrics, (pid_t)pid);
        }
    }

    free(line);
    fclose(file);
}

/* Any user may answer, and one duplicate series spoils a whole scrape */
static void info_metrics_take(info_process_t *process, info_answer_t *answer)
{
    info_state_t *state = &process->state;
    unsigned i;

    if (answer->text == NULL) {
        return;
    }

    /* A number that has lost its last digits would pass for a reset */
    if (answer->text[answer->length - 1] != '\n') {
        info_error("the answer of process %d was cut short", process->pid);
        return;
    }

    process->has_answered = info_state_parse(state, answer->text);
    if (!process->has_answered) {
        info_error("process %d has not reported all its ifaces; 'ccbuf_info "
                   "--dump %d' shows what it says",
                   process->pid, process->pid);
    }

    for (i = 1; i < state->count; ++i) {
        if (state->ifaces[i].number <= state->ifaces[i - 1].number) {
            info_error("process %d numbers its ifaces wrongly, and is left out",
                       process->pid);
            process->has_answered = 0;
            state->count          = 0;
        }
    }
}

static void info_metrics_ask(info_metrics_t *metrics, unsigned timeout)
{
    info_answer_t *answers = calloc(metrics->count + 1, sizeof(*answers));
    unsigned i;

    if (answers == NULL) {
        info_error("there is no memory for the list of processes");
        return;
    }

    for (i = 0; i < metrics->count; ++i) {
        answers[i].pid = metrics->processes[i].pid;
    }

    info_dump_fetch(answers, metrics->count, timeout);
    for (i = 0; i < metrics->count; ++i) {
        info_metrics_take(&metrics->processes[i], &answers[i]);
        free(answers[i].text);
    }

    free(answers);
}

static void info_metrics_head(const char *name, const char *help)
{
    const char *last = strrchr(name, '_');

    printf("# HELP ccbuf_%s %s\n# TYPE ccbuf_%s %s\n", name, help, name,
           ((last != NULL) && (strcmp(last, "_total") == 0)) ? "counter" :
                                                               "gauge");
}

/* A value is UTF-8, and has no escapes but for \, " and the newline, at which
 * the dump was cut up. Other control characters must not reach a terminal. */
static void info_metrics_label(const char *name, const char *value)
{
    json_t *valid = info_output_json_string(value, strlen(value));
    const unsigned char *next;

    printf(",%s=\"", name);
    for (next = (const unsigned char *)json_string_value(valid);
         (next != NULL) && (*next != '\0'); ++next) {
        if ((*next == '\\') || (*next == '"')) {
            printf("\\%c", *next);
        } else if ((next[0] == 0xc2) && (next[1] < 0xa0)) {
            putchar('?');
            ++next;
        } else {
            putchar(((*next < ' ') || (*next == 0x7f)) ? '?' : *next);
        }
    }

    putchar('"');
    json_decref(valid);
}

static void info_metrics_write_series(const info_series_t *series,
                                      const info_process_t *process)
{
    const info_iface_t *iface;
    unsigned i;

    for (i = 0; i < process->state.count; ++i) {
        iface = &process->state.ifaces[i];
        if ((series->budget >= 0) &&
            !iface->budgets[series->budget].is_present) {
            continue;
        }

        printf("ccbuf_%s{pid=\"%d\",iface=\"%" PRIu64 "\"", series->name,
               process->pid, iface->number);
        info_metrics_label("transport", iface->transport);
        info_metrics_label("device", iface->device);
        info_metrics_label("mode", iface->is_sealed ? "sealed" : "open");
        if (series->label != NULL) {
            printf(",%s", series->label);
        }

        printf("} %" PRIu64 "\n",
               *(const uint64_t *)UCS_PTR_BYTE_OFFSET(iface, series->offset));
    }
}

static void info_metrics_write(const info_metrics_t *metrics)
{
    const info_process_t *process;
    const info_series_t *series;
    unsigned i, j;

    info_metrics_head("up", "Whether the process has answered in full.");
    for (i = 0; i < metrics->count; ++i) {
        process = &metrics->processes[i];
        printf("ccbuf_up{pid=\"%d\"} %d\n", process->pid,
               process->has_answered);
    }

    info_metrics_head("shared_memory_bytes",
                      "Shared memory that the whole process holds.");
    for (i = 0; i < metrics->count; ++i) {
        process = &metrics->processes[i];
        if (process->state.count > 0) {
            printf("ccbuf_shared_memory_bytes{pid=\"%d\"} %" PRIu64 "\n",
                   process->pid,
                   process->state.ifaces[0]
                           .counters[INFO_COUNTER_SHARED_MEMORY]);
        }
    }

    for (j = 0; j < ucs_static_array_size(info_metrics_series); ++j) {
        series = &info_metrics_series[j];
        if (series->help != NULL) {
            info_metrics_head(series->name, series->help);
        }

        for (i = 0; i < metrics->count; ++i) {
            info_metrics_write_series(series, &metrics->processes[i]);
        }
    }
}

void info_metrics_run(pid_t pid, unsigned timeout)
{
    info_metrics_t metrics = {0};
    unsigned mark, i;

    if (pid != 0) {
        info_metrics_add(&metrics, pid);
    } else {
        info_metrics_find_all(&metrics);
    }

    mark = info_findings_mark();
    info_metrics_ask(&metrics, timeout);
    if (pid == 0) {
        info_findings_excuse(mark);
    }

    info_metrics_write(&metrics);
    for (i = 0; i < metrics.count; ++i) {
        info_state_cleanup(&metrics.processes[i].state);
    }

    free(metrics.processes);
}
