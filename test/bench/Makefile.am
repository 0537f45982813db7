# SPDX-License-Identifier: BSD-3-Clause
AM_CPPFLAGS = -I$(top_srcdir)/contrib/simnic $(UCX_CPPFLAGS)
AM_CFLAGS = $(BASE_CFLAGS)
LDADD = $(UCX_LIBS)

if HAVE_VALGRIND
noinst_PROGRAMS = async_cost host_cost peers

async_cost_SOURCES = async_cost.c pair.c pair.h
host_cost_SOURCES = host_cost.c pair.c pair.h
peers_SOURCES = peers.c pair.c pair.h
endif

EXTRA_DIST = bench measure.sh test_instructions.sh test_scale.sh
