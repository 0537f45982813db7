/* SPDX-License-Identifier: BSD-3-Clause */

#include "config.h"

#include "output.h"

#include <ucs/sys/math.h>

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define INFO_OUTPUT_MAX_DEPTH    12
#define INFO_OUTPUT_VALUE_COLUMN 30
#define INFO_OUTPUT_MAX_UTF8     4


/* Text is written as it comes. JSON is built as a tree, and written last. */
static struct {
    FILE *stream;
    int is_json;
    int is_incomplete; /* There was no memory for a part of the tree */
    int indent;
    int depth;
    struct {
        int is_object;
        json_t *json;
    } open[INFO_OUTPUT_MAX_DEPTH];
} info_output;


/* The length of the UTF-8 character here, or 0 if Jansson accepts none */
static size_t info_output_char_length(const char *text, size_t size)
{
    json_t *string;
    size_t length;

    for (length = 1; length <= ucs_min(size, INFO_OUTPUT_MAX_UTF8); ++length) {
        string = json_stringn(text, length);
        if (string != NULL) {
            json_decref(string);
            return length;
        }
    }

    return 0;
}

/* Control characters are escaped, since a peer's name reaches a terminal */
static void info_output_text_string(const char *text, size_t size)
{
    const uint8_t *bytes;
    size_t length, i;

    for (i = 0; i < size; i += ucs_max(length, 1)) {
        bytes  = (const uint8_t *)text + i;
        length = info_output_char_length(text + i, size - i);
        if ((length == 0) || (bytes[0] < ' ') || (bytes[0] == 0x7f)) {
            fprintf(info_output.stream, "\\x%02x", bytes[0]);
        } else if ((bytes[0] == 0xc2) && (bytes[1] < 0xa0)) {
            fprintf(info_output.stream, "\\u%04x", bytes[1]);
        } else {
            fwrite(bytes, 1, length, info_output.stream);
        }
    }
}

json_t *info_output_json_string(const char *text, size_t size)
{
    static const char replacement[] = "\xef\xbf\xbd";
    char *valid                     = malloc((size + 1) * strlen(replacement));
    char *end                       = valid;
    size_t length, i;
    json_t *string;

    if (valid == NULL) {
        return NULL;
    }

    for (i = 0; i < size; i += ucs_max(length, 1)) {
        length = info_output_char_length(text + i, size - i);
        end    = (length > 0) ? mempcpy(end, text + i, length) :
                                mempcpy(end, replacement, strlen(replacement));
    }

    string = json_stringn(valid, end - valid);
    free(valid);
    return string;
}

/* Gives the value to the innermost object or list. Returns NULL if it cannot.
 */
static json_t *info_output_json_add(const char *key, json_t *value)
{
    json_t *parent = info_output.open[info_output.depth - 1].json;
    int error      = (key != NULL) ? json_object_set_new(parent, key, value) :
                                     json_array_append_new(parent, value);

    info_output.is_incomplete |= error != 0;
    return (error == 0) ? value : NULL;
}

/* Returns the column that it has reached */
static int info_output_text_key(const char *key)
{
    int column = fprintf(info_output.stream, "%*s", 2 * info_output.indent, "");

    for (; (key != NULL) && (*key != '\0'); ++key, ++column) {
        fputc((*key == '_') ? ' ' : *key, info_output.stream);
    }

    return column;
}

static void info_output_push(int is_object, json_t *json)
{
    info_output.open[info_output.depth].is_object = is_object;
    info_output.open[info_output.depth].json      = json;
    ++info_output.depth;
}

void info_output_start(int is_json)
{
    info_output.stream  = stdout;
    info_output.is_json = is_json;
    info_output_push(1, is_json ? json_object() : NULL);
}

int info_output_finish(void)
{
    json_t *report = info_output.open[0].json;
    int is_written = 1;

    /* In ASCII, so that no control character of a peer's reaches a terminal */
    if (info_output.is_json) {
        is_written = !info_output.is_incomplete &&
                     (json_dumpf(report, stdout,
                                 JSON_INDENT(2) | JSON_PRESERVE_ORDER |
                                         JSON_ENSURE_ASCII) == 0) &&
                     (putchar('\n') != EOF);
        json_decref(report);
    }

    return is_written && (fflush(stdout) == 0) && !ferror(stdout);
}

void info_output_divert(void)
{
    if (!info_output.is_json) {
        fflush(stdout);
        info_output.stream = stderr;
    }
}

int info_output_is_json(void)
{
    return info_output.is_json;
}

void info_output_object(const char *key, const char *name)
{
    if (info_output.is_json) {
        info_output_push(1, info_output_json_add(key, json_object()));
        if (name != NULL) {
            info_output_data("name", name, strlen(name));
        }
    } else {
        info_output_text_key((name == NULL) ? key : NULL);
        if (name != NULL) {
            info_output_text_string(name, strlen(name));
        }

        fputc('\n', info_output.stream);
        info_output_push(1, NULL);
    }

    ++info_output.indent;
}

void info_output_list(const char *key)
{
    info_output_push(0, info_output.is_json ?
                                info_output_json_add(key, json_array()) :
                                NULL);
}

void info_output_close(void)
{
    info_output.indent -= info_output.open[--info_output.depth].is_object;
}

void info_output_data(const char *key, const char *data, size_t length)
{
    int column, is_aligned;

    if (info_output.is_json) {
        info_output_json_add(key, info_output_json_string(data, length));
        return;
    }

    column = info_output_text_key(key);
    if (key != NULL) {
        is_aligned = (info_output.indent > 0) &&
                     (column < INFO_OUTPUT_VALUE_COLUMN);
        fprintf(info_output.stream, ":%*s",
                is_aligned ? (INFO_OUTPUT_VALUE_COLUMN - column) : 1, "");
    }

    info_output_text_string(data, length);
    fputc('\n', info_output.stream);
}

void info_output_string(const char *key, const char *format, ...)
{
    char *text;
    va_list ap;
    int length;

    va_start(ap, format);
    length = vasprintf(&text, format, ap);
    va_end(ap);
    if (length < 0) {
        info_output_data(key, format, strlen(format));
        return;
    }

    info_output_data(key, text, length);
    free(text);
}

static json_t *info_output_json_number(uint64_t value)
{
    if (value == UINT64_MAX) {
        return json_null();
    }

    /* Jansson's integers are signed */
    return (value <= INT64_MAX) ? json_integer((json_int_t)value) :
                                  json_real((double)value);
}

void info_output_number(const char *key, uint64_t value)
{
    if (info_output.is_json) {
        info_output_json_add(key, info_output_json_number(value));
    } else if (value == UINT64_MAX) {
        info_output_string(key, "unlimited");
    } else {
        info_output_string(key, "%" PRIu64, value);
    }
}

/* Not ucs_memunits_to_str(), which never rounds: it gives 2.9 GiB in bytes */
void info_output_size(const char *key, uint64_t bytes)
{
    const char *unit = "KMGTPE";
    double value     = (double)bytes / 1024;

    if (info_output.is_json || (bytes == UINT64_MAX) || (bytes == 0)) {
        info_output_number(key, bytes);
        return;
    }

    while (value >= 1024) {
        value /= 1024;
        ++unit;
    }

    info_output_string(key, "%.*f %ciB", value < 10, value, *unit);
}

void info_output_flag(const char *key, int value)
{
    if (info_output.is_json) {
        info_output_json_add(key, json_boolean(value));
    } else {
        info_output_string(key, "%s", value ? "yes" : "no");
    }
}
