/* SPDX-License-Identifier: BSD-3-Clause */

#include "nic_test.h"

#include <inttypes.h>

#define SETTLE_MICROSECONDS 30000

static test_t *tests;


void test_add(test_t *test)
{
    test->next = tests;
    tests      = test;
}

void test_fail(const char *file, int line, const char *text)
{
    fprintf(stderr, "%s:%d: failed: %s (errno %d)\n", file, line, text, errno);
    exit(1);
}

void check_equal(uint64_t actual, uint64_t expected, const char *text,
                 const char *file, int line)
{
    if (actual != expected) {
        fprintf(stderr, "got %#" PRIx64 ", expected %#" PRIx64 "\n", actual,
                expected);
        test_fail(file, line, text);
    }
}

simnic_counters_t counters(void)
{
    simnic_counters_t result;

    CHECK(simnic_counters_get != NULL);
    simnic_counters_get(&result);
    return result;
}

void settle(void)
{
    usleep(SETTLE_MICROSECONDS);
}

bool all_bytes(const uint8_t *data, size_t length, uint8_t value)
{
    return (data[0] == value) && (memcmp(data, data + 1, length - 1) == 0);
}

/* Runs the named case, or with no argument lists them all. */
int main(int argc, char **argv)
{
    const test_t *test;

    for (test = tests; test != NULL; test = test->next) {
        if (argc == 1) {
            printf("%s,%s,%s,%s\n", test->name, test->nics, test->engines,
                   test->violation);
        } else if (strcmp(argv[1], test->name) == 0) {
            printf("seed %d\n", LATE_SEED);
            fflush(stdout);
            test->run();
            CHECK_EQ(counters().violations, test->violation[0] != '\0');
            /* Skips the leak check of a sanitizer */
            _exit(0);
        }
    }

    CHECK(argc == 1);
    return 0;
}
