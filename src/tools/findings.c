/* SPDX-License-Identifier: BSD-3-Clause */

#include "config.h"

#include "findings.h"

#include "output.h"

#include <ucs/debug/log_def.h>
#include <ucs/sys/math.h>

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

typedef struct {
    int is_error;
    char *text;
} info_finding_t;


static struct {
    pthread_mutex_t lock; /* The progress thread logs too */
    info_finding_t *list;
    unsigned count;
    char verdict[1024]; /* Empty for a command that has none */
    ucs_log_level_t user_level;
    ucs_log_level_t taken_level;
} info_findings = {.lock = PTHREAD_MUTEX_INITIALIZER};


static void info_findings_addv(int is_error, const char *format, va_list ap)
{
    info_finding_t finding = {.is_error = is_error};
    int length             = vasprintf(&finding.text, format, ap);
    info_finding_t *list;

    pthread_mutex_lock(&info_findings.lock);
    list = reallocarray(info_findings.list, info_findings.count + 1,
                        sizeof(*list));
    if ((length < 0) || (list == NULL)) {
        fputs("ccbuf_info: out of memory\n", stderr);
        _Exit(EXIT_FAILURE);
    }

    list[info_findings.count++] = finding;
    info_findings.list          = list;
    pthread_mutex_unlock(&info_findings.lock);
}

void info_findings_add(int is_error, const char *format, ...)
{
    va_list ap;

    va_start(ap, format);
    info_findings_addv(is_error, format, ap);
    va_end(ap);
}

static ucs_log_func_rc_t
info_findings_on_log(const char *file, unsigned line, const char *function,
                     ucs_log_level_t level,
                     const ucs_log_component_config_t *component,
                     const char *format, va_list ap)
{
    if ((level != UCS_LOG_LEVEL_FATAL) &&
        (level <= info_findings.taken_level)) {
        info_findings_addv(level == UCS_LOG_LEVEL_ERROR, format, ap);
    } else {
        /* UCX's own handler would write into the report */
        vfprintf(stderr, format, ap);
        fputc('\n', stderr);
    }

    return UCS_LOG_FUNC_RC_STOP;
}

void info_findings_take_diag(int is_on)
{
    info_findings.taken_level = is_on ? UCS_LOG_LEVEL_DIAG : UCS_LOG_LEVEL_WARN;
    ucs_global_opts.log_component.log_level =
            ucs_max(info_findings.user_level, info_findings.taken_level);
}

void info_findings_start(void)
{
    info_findings.user_level = ucs_global_opts.log_component.log_level;
    info_findings_take_diag(0);
    ucs_log_push_handler(info_findings_on_log);
}

unsigned info_findings_mark(void)
{
    unsigned mark;

    pthread_mutex_lock(&info_findings.lock);
    mark = info_findings.count;
    pthread_mutex_unlock(&info_findings.lock);

    return mark;
}

void info_findings_excuse(unsigned mark)
{
    pthread_mutex_lock(&info_findings.lock);
    for (; mark < info_findings.count; ++mark) {
        info_findings.list[mark].is_error = 0;
    }

    pthread_mutex_unlock(&info_findings.lock);
}

void info_findings_drop(unsigned mark)
{
    pthread_mutex_lock(&info_findings.lock);
    while (info_findings.count > mark) {
        free(info_findings.list[--info_findings.count].text);
    }

    pthread_mutex_unlock(&info_findings.lock);
}

int info_findings_has_error(unsigned mark)
{
    int has_error = 0;

    pthread_mutex_lock(&info_findings.lock);
    for (; mark < info_findings.count; ++mark) {
        has_error |= info_findings.list[mark].is_error;
    }

    pthread_mutex_unlock(&info_findings.lock);
    return has_error;
}

/* Several checks meet the same fault. Its first and gravest mention counts. */
static int info_findings_is_repeat(const info_finding_t *finding)
{
    const info_finding_t *other = info_findings.list;

    for (; other < info_findings.list + info_findings.count; ++other) {
        if ((strcmp(other->text, finding->text) == 0) &&
            ((other->is_error > finding->is_error) ||
             ((other->is_error == finding->is_error) && (other < finding)))) {
            return 1;
        }
    }

    return 0;
}

void info_findings_join_errors(ucs_string_buffer_t *text)
{
    const info_finding_t *finding;
    const char *separator = "";
    unsigned i;

    pthread_mutex_lock(&info_findings.lock);
    for (i = 0; i < info_findings.count; ++i) {
        finding = &info_findings.list[i];
        if (finding->is_error && !info_findings_is_repeat(finding)) {
            ucs_string_buffer_appendf(text, "%s%s", separator, finding->text);
            separator = ". ";
        }
    }

    pthread_mutex_unlock(&info_findings.lock);
}

void info_findings_conclude(const char *format, ...)
{
    va_list ap;

    va_start(ap, format);
    vsnprintf(info_findings.verdict, sizeof(info_findings.verdict), format, ap);
    va_end(ap);
}

static void info_findings_write(int is_error, const char *key, const char *word)
{
    const info_finding_t *finding;
    unsigned i;

    info_output_list(key);
    for (i = 0; i < info_findings.count; ++i) {
        finding = &info_findings.list[i];
        if ((finding->is_error == is_error) &&
            !info_findings_is_repeat(finding)) {
            info_output_string(info_output_is_json() ? NULL : word, "%s",
                               finding->text);
        }
    }

    info_output_close();
}

int info_findings_finish(void)
{
    const char *verdict = info_findings.verdict;
    int is_ok;

    /* A worker that has failed is left open, and its thread may still log */
    ucs_global_opts.log_component.log_level = UCS_LOG_LEVEL_FATAL;
    ucs_log_pop_handler();
    is_ok = !info_findings_has_error(0);

    pthread_mutex_lock(&info_findings.lock);
    if (info_output_is_json() && (*verdict != '\0')) {
        info_output_string("verdict", "%s", verdict);
    }

    info_findings_write(0, "warnings", "warning");
    info_findings_write(1, "errors", "error");
    if (info_output_is_json()) {
        info_output_flag("ok", is_ok);
    } else if (*verdict != '\0') {
        info_output_string(NULL, "%s", verdict);
    }

    pthread_mutex_unlock(&info_findings.lock);
    return is_ok;
}
