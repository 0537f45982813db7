/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * The errors and warnings that end a report. An error means that a job could
 * not run on the NIC. What UCX and the module log is among them, with the
 * remedies that it carries.
 */

#ifndef INFO_FINDINGS_H_
#define INFO_FINDINGS_H_

#include <ucs/datastruct/string_buffer.h>
#include <ucs/sys/compiler_def.h>

#define info_error(...) info_findings_add(1, __VA_ARGS__)
#define info_warn(...)  info_findings_add(0, __VA_ARGS__)


/* Starts catching UCX's log */
void info_findings_start(void);


/* While this is on, the log's diagnostic lines count as warnings */
void info_findings_take_diag(int is_on);


void info_findings_add(int is_error, const char *format, ...)
        UCS_F_PRINTF(2, 3);


/* A place in the list, for the three calls that follow */
unsigned info_findings_mark(void);


/* Turns the errors since the mark into warnings */
void info_findings_excuse(unsigned mark);


/* Forgets what was found since the mark */
void info_findings_drop(unsigned mark);


int info_findings_has_error(unsigned mark);


void info_findings_join_errors(ucs_string_buffer_t *text);


/* Sets the verdict, in place of an earlier one */
void info_findings_conclude(const char *format, ...) UCS_F_PRINTF(1, 2);


/* Writes each once, and the verdict, and stops catching. Returns whether none
 * is an error. */
int info_findings_finish(void);

#endif
