# SPDX-License-Identifier: BSD-3-Clause
AM_CFLAGS = $(BASE_CFLAGS)

if HAVE_VALGRIND
noinst_PROGRAMS = host_cost

host_cost_CPPFLAGS = $(UCX_CPPFLAGS)
host_cost_LDADD = $(UCX_LIBS)
host_cost_SOURCES = host_cost.c pair.c pair.h
endif

EXTRA_DIST = bench measure.sh test_instructions.sh
