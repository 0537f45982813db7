# SPDX-License-Identifier: BSD-3-Clause
AM_CFLAGS = $(BASE_CFLAGS)

noinst_PROGRAMS = isolate sniff

EXTRA_DIST = await_listener lib.sh perftest_pair
