/* SPDX-License-Identifier: BSD-3-Clause */

#include "config.h"

#include "output.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define INFO_OUTPUT_MAX_DEPTH    12
#define INFO_OUTPUT_VALUE_COLUMN 30


static struct {
    FILE *stream;
    int is_json;
    int is_first; /* Nothing is in the innermost object or list yet */
    int depth;
    int indent;
    char closers[INFO_OUTPUT_MAX_DEPTH];
} info_output;


/* The length of the well-formed UTF-8 character of several bytes here, or 0 */
static size_t info_output_utf8_length(const uint8_t *data, size_t size)
{
    static const uint32_t least[] = {0, 0, 0x80, 0x800, 0x10000};
    size_t length                 = __builtin_clz(~((uint32_t)data[0] << 24));
    uint32_t code                 = data[0] & (0x7f >> length);
    size_t i;

    if ((length < 2) || (length > 4) || (length > size)) {
        return 0;
    }

    for (i = 1; i < length; ++i) {
        if ((data[i] & 0xc0) != 0x80) {
            return 0;
        }

        code = (code << 6) | (data[i] & 0x3f);
    }

    return ((code < least[length]) || (code > 0x10ffff) ||
            ((code >= 0xd800) && (code <= 0xdfff))) ?
                   0 :
                   length;
}

/* Text escapes control characters too, since a peer's name reaches a terminal
 */
static void info_output_escape(const char *text, size_t size)
{
    const uint8_t *data = (const uint8_t *)text;
    const uint8_t *end  = data + size;
    size_t length;

    for (; data < end; data += (length > 0) ? length : 1) {
        length = info_output_utf8_length(data, end - data);
        if ((length == 2) && (data[0] == 0xc2) && (data[1] < 0xa0)) {
            fprintf(info_output.stream, "\\u%04x", data[1]);
        } else if (length > 0) {
            fwrite(data, 1, length, info_output.stream);
        } else if (!info_output.is_json) {
            fprintf(info_output.stream,
                    ((*data < ' ') || (*data > '~')) ? "\\x%02x" : "%c", *data);
        } else if ((*data < ' ') || (*data > '~')) {
            fprintf(info_output.stream, "\\u%04x",
                    (*data < 0x80) ? *data : 0xfffd);
        } else {
            fprintf(info_output.stream,
                    ((*data == '"') || (*data == '\\')) ? "\\%c" : "%c", *data);
        }
    }
}

static void info_output_json_key(const char *key)
{
    fprintf(info_output.stream, "%s\n%*s", info_output.is_first ? "" : ",",
            2 * info_output.depth, "");
    if (key != NULL) {
        fprintf(info_output.stream, "\"%s\": ", key);
    }

    info_output.is_first = 0;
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

static void info_output_begin_value(const char *key)
{
    int column;

    if (info_output.is_json) {
        info_output_json_key(key);
        return;
    }

    column = info_output_text_key(key);
    if (key != NULL) {
        fprintf(info_output.stream, ":%*s",
                ((info_output.indent == 0) ||
                 (column >= INFO_OUTPUT_VALUE_COLUMN)) ?
                        1 :
                        (INFO_OUTPUT_VALUE_COLUMN - column),
                "");
    }
}

static void info_output_end_value(void)
{
    if (!info_output.is_json) {
        fputc('\n', info_output.stream);
    }
}

static void info_output_push(char opener, char closer)
{
    if (info_output.is_json) {
        fputc(opener, info_output.stream);
    }

    info_output.closers[info_output.depth++] = closer;
    info_output.is_first                     = 1;
}

void info_output_start(int is_json)
{
    info_output.stream  = stdout;
    info_output.is_json = is_json;
    info_output_push('{', '}');
}

int info_output_finish(void)
{
    if (info_output.is_json) {
        info_output_close();
        fputc('\n', info_output.stream);
    }

    return (fflush(stdout) == 0) && !ferror(stdout);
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
        info_output_json_key(key);
    } else {
        info_output_text_key((name == NULL) ? key : NULL);
        if (name != NULL) {
            info_output_escape(name, strlen(name));
        }

        fputc('\n', info_output.stream);
    }

    info_output_push('{', '}');
    ++info_output.indent;
    if (info_output.is_json && (name != NULL)) {
        info_output_string("name", "%s", name);
    }
}

void info_output_list(const char *key)
{
    if (info_output.is_json) {
        info_output_json_key(key);
    }

    info_output_push('[', ']');
}

void info_output_close(void)
{
    char closer = info_output.closers[--info_output.depth];

    if (info_output.is_json) {
        if (!info_output.is_first) {
            fprintf(info_output.stream, "\n%*s", 2 * info_output.depth, "");
        }

        fputc(closer, info_output.stream);
    }

    info_output.indent -= closer == '}';
    info_output.is_first = 0;
}

void info_output_data(const char *key, const char *data, size_t length)
{
    const char *quote = info_output.is_json ? "\"" : "";

    info_output_begin_value(key);
    fputs(quote, info_output.stream);
    info_output_escape(data, length);
    fputs(quote, info_output.stream);
    info_output_end_value();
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

void info_output_number(const char *key, uint64_t value)
{
    info_output_begin_value(key);
    if (value == UINT64_MAX) {
        fputs(info_output.is_json ? "null" : "unlimited", info_output.stream);
    } else {
        fprintf(info_output.stream, "%" PRIu64, value);
    }

    info_output_end_value();
}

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
    static const char *const words[2][2] = {{"no", "yes"}, {"false", "true"}};

    info_output_begin_value(key);
    fputs(words[info_output.is_json][value != 0], info_output.stream);
    info_output_end_value();
}
