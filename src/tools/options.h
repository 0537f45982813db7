/* SPDX-License-Identifier: BSD-3-Clause */

/* The command line */

#ifndef INFO_OPTIONS_H_
#define INFO_OPTIONS_H_

#include "pair.h"
#include "plan.h"

typedef enum {
    INFO_COMMAND_CHECK,
    INFO_COMMAND_LAUNCH,
    INFO_COMMAND_PLAN,
    INFO_COMMAND_PYTHON,
    INFO_COMMAND_MAKE_KEY,
    INFO_COMMAND_DUMP,
    INFO_COMMAND_METRICS,
    INFO_COMMAND_PAIR,
    INFO_COMMAND_VERSION
} info_command_kind_t;


typedef struct {
    info_command_kind_t command;
    const char *argument; /* The client, or the key's path */
    info_plan_t plan;
    info_pair_options_t pair;
    unsigned long pid; /* 0 for all */
    unsigned long timeout; /* Seconds */
    int is_json;
} info_options_t;


/* Exits after --help, and with status 2 after bad usage */
void info_options_parse(int argc, char **argv, info_options_t *options);

#endif
