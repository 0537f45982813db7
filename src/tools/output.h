/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * The report on stdout: one tree, written as indented text or as JSON. A key is
 * NULL inside a list. Strings may hold any bytes.
 */

#ifndef INFO_OUTPUT_H_
#define INFO_OUTPUT_H_

#include <ucs/sys/compiler_def.h>

#include <jansson.h>
#include <stddef.h>
#include <stdint.h>

void info_output_start(int is_json);


/* Returns whether everything was written */
int info_output_finish(void);


/* The rest of a text report goes to stderr */
void info_output_divert(void);


int info_output_is_json(void);


/* In text, an object's name is its heading; in JSON it is the member "name" */
void info_output_object(const char *key, const char *name);


void info_output_list(const char *key);


/* Ends the innermost object or list */
void info_output_close(void);


void info_output_string(const char *key, const char *format, ...)
        UCS_F_PRINTF(2, 3);


/* A string that may hold NULs */
void info_output_data(const char *key, const char *data, size_t length);


/* In these two, UINT64_MAX means that there is no limit */
void info_output_number(const char *key, uint64_t value);

void info_output_size(const char *key, uint64_t bytes);


void info_output_flag(const char *key, int value);


/* Each byte that is not UTF-8 becomes U+FFFD. NULL if there is no memory. */
json_t *info_output_json_string(const char *text, size_t size);

#endif
