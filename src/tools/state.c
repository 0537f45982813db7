/* SPDX-License-Identifier: BSD-3-Clause */

#include "config.h"

#include "state.h"

#include "findings.h"

#include <ucs/datastruct/string_buffer.h>
#include <ucs/vfs/base/vfs_obj.h>

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

/* Of one process. It bounds the series that any user can put in a scrape. */
#define INFO_STATE_MAX_IFACES 4096

#define INFO_STATE_MAX_PATH 256


static const char *const info_state_counters[INFO_COUNTER_LAST] = {
        " connections=",
        " bytes_in_frames=",
        " bytes_shared_shared=",
        " bytes_private_shared=",
        " bytes_shared_private=",
        " bytes_private_private=",
        " retransmissions=",
        " credit_stalls=",
        " rejected=",
        " shared_memory="};

static const char *const info_state_budgets[INFO_BUDGET_LAST] = {
        "  budget message_credit: held=", "  budget receives: held=",
        "  budget leases: held=", "  budget shared_memory: held="};


/* These three go past the key and its value, or return 0 if it is not next */
static int info_state_skip(const char **text_p, const char *key)
{
    if (strncmp(*text_p, key, strlen(key)) != 0) {
        return 0;
    }

    *text_p += strlen(key);
    return 1;
}

static int
info_state_number(const char **text_p, const char *key, uint64_t *value_p)
{
    char *end;

    if (!info_state_skip(text_p, key) || !isdigit((unsigned char)**text_p)) {
        return 0;
    }

    *value_p = strtoull(*text_p, &end, 10);
    *text_p  = end;
    return 1;
}

static int
info_state_word(const char **text_p, const char *key, char *word, size_t size)
{
    int length;

    if (!info_state_skip(text_p, key)) {
        return 0;
    }

    length = (int)strcspn(*text_p, " ");
    snprintf(word, size, "%.*s", length, *text_p);
    *text_p += length;
    return 1;
}

/* Such as "vm:20884 rc_ccbuf/mlx5_0:1 sealed connections=1 ...". It is read
 * from the middle, since a host's name may hold spaces. */
static int info_state_parse_head(info_iface_t *iface, char *line)
{
    char *middle     = strstr(line, info_state_counters[0]);
    const char *rest = middle;
    char *mode, *name, *slash;
    unsigned i;

    for (i = 0; i < INFO_COUNTER_LAST; ++i) {
        if ((middle == NULL) ||
            !info_state_number(&rest, info_state_counters[i],
                               &iface->counters[i])) {
            return 0;
        }
    }

    *middle = '\0';
    mode    = strrchr(line, ' ');
    if (mode == NULL) {
        return 0;
    }

    *mode = '\0';
    name  = strrchr(line, ' ');
    slash = (name != NULL) ? strchr(name, '/') : NULL;
    if (slash == NULL) {
        return 0;
    }

    iface->is_sealed = strcmp(mode + 1, "sealed") == 0;
    snprintf(iface->transport, sizeof(iface->transport), "%.*s",
             (int)(slash - name - 1), name + 1);
    snprintf(iface->device, sizeof(iface->device), "%s", slash + 1);
    return 1;
}

static void info_state_parse_detail(info_iface_t *iface, const char *line)
{
    unsigned i;

    if (info_state_number(&line, "  iface ", &iface->number) &&
        info_state_word(&line, ": back_end=", iface->back_end,
                        sizeof(iface->back_end)) &&
        info_state_number(&line, " copy_threads=", &iface->copy_threads)) {
        info_state_word(&line, " features=", iface->features,
                        sizeof(iface->features));
        return;
    }

    for (i = 0; i < INFO_BUDGET_LAST; ++i) {
        iface->budgets[i].is_present |=
                info_state_number(&line, info_state_budgets[i],
                                  &iface->budgets[i].held) &&
                info_state_number(&line, " free=", &iface->budgets[i].free) &&
                info_state_number(&line,
                                  " holders=", &iface->budgets[i].holders);
    }
}

/* Returns NULL if the line is not an iface's */
static info_iface_t *info_state_add(info_state_t *state, char *line)
{
    info_iface_t iface = {.number = state->count};
    info_iface_t *ifaces;

    if ((state->count == INFO_STATE_MAX_IFACES) ||
        !info_state_parse_head(&iface, line)) {
        return NULL;
    }

    ifaces = reallocarray(state->ifaces, state->count + 1, sizeof(iface));
    if (ifaces == NULL) {
        info_error("there is no memory for the state of %u ifaces",
                   state->count);
        return NULL;
    }

    state->ifaces        = ifaces;
    ifaces[state->count] = iface;
    return &ifaces[state->count++];
}

int info_state_parse(info_state_t *state, char *text)
{
    info_iface_t *iface = NULL;
    int is_whole        = 1;
    char *line;

    while ((line = strsep(&text, "\n")) != NULL) {
        if (strncmp(line, "  ", 2) != 0) {
            iface = info_state_add(state, line);
            is_whole &= (iface != NULL) || (*line == '\0');
        } else if (iface != NULL) {
            info_state_parse_detail(iface, line);
        }
    }

    return is_whole;
}

/* The VFS is locked while it lists, so the names are only collected */
static void info_state_collect(const char *name, void *arg)
{
    ucs_string_buffer_appendf(arg, "%s/", name);
}

/* Calls visit with the path of each entry of folder/below */
static void info_state_walk(info_state_t *state, const char *folder,
                            const char *below,
                            void (*visit)(info_state_t *, const char *))
{
    ucs_string_buffer_t names = UCS_STRING_BUFFER_INITIALIZER;
    char path[INFO_STATE_MAX_PATH];
    char *name;

    snprintf(path, sizeof(path), "%s/%s", folder, below);
    ucs_vfs_path_list_dir(path, info_state_collect, &names);
    ucs_string_buffer_for_each_token(name, &names, "/")
    {
        if (*name != '\0') {
            snprintf(path, sizeof(path), "%s/%s/%s", folder, below, name);
            visit(state, path);
        }
    }

    ucs_string_buffer_cleanup(&names);
}

static void info_state_visit_iface(info_state_t *state, const char *folder)
{
    ucs_string_buffer_t text = UCS_STRING_BUFFER_INITIALIZER;
    char path[2 * INFO_STATE_MAX_PATH];
    char *copy;

    /* UCX fills a folder in when it is listed */
    ucs_vfs_path_list_dir(folder, info_state_collect, &text);
    ucs_string_buffer_reset(&text);

    snprintf(path, sizeof(path), "%s/ccbuf/state", folder);
    if (ucs_vfs_path_read_file(path, &text) == UCS_OK) {
        copy = strdup(ucs_string_buffer_cstr(&text));
        info_state_parse(state, copy);
        free(copy);
    }

    ucs_string_buffer_cleanup(&text);
}

static void info_state_visit_worker(info_state_t *state, const char *folder)
{
    info_state_walk(state, folder, "iface", info_state_visit_iface);
}

static int info_state_compare(const void *left, const void *right)
{
    const info_iface_t *a = left, *b = right;

    return (a->number > b->number) - (a->number < b->number);
}

/* UCX's VFS is a tree in this process's memory, with or without FUSE */
void info_state_read_own(info_state_t *state)
{
    info_state_walk(state, "/uct", "worker", info_state_visit_worker);
    if (state->count > 0) {
        qsort(state->ifaces, state->count, sizeof(*state->ifaces),
              info_state_compare);
    }
}

void info_state_cleanup(info_state_t *state)
{
    free(state->ifaces);
}

int info_iface_has_nic(const info_iface_t *iface)
{
    return strcmp(iface->back_end, "socket") != 0;
}

uint64_t info_iface_bytes(const info_iface_t *iface)
{
    uint64_t bytes = 0;
    unsigned i;

    for (i = INFO_COUNTER_IN_FRAMES; i <= INFO_COUNTER_PRIVATE_PRIVATE; ++i) {
        bytes += iface->counters[i];
    }

    return bytes;
}
