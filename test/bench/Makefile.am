# SPDX-License-Identifier: BSD-3-Clause
AM_CPPFLAGS = -I$(top_srcdir)/contrib/simnic -I$(top_srcdir)/src $(UCX_CPPFLAGS)
AM_CFLAGS = $(BASE_CFLAGS)
LDADD = $(UCX_LIBS)

if HAVE_VALGRIND
noinst_PROGRAMS = async_cost host_cost host_time limit nic_work peers \
    sealed_time tag_bw

async_cost_SOURCES = async_cost.c pair.c pair.h
host_cost_SOURCES = host_cost.c pair.c
host_time_SOURCES = host_time.c burst.c burst.h pair.c samples.h
limit_SOURCES = limit.c bare_cipher.c duo.c duo.h pair.c
limit_LDADD = $(LDADD) $(CRYPTO_LIBS)
nic_work_SOURCES = nic_work.c pair.c
peers_SOURCES = peers.c pair.c
sealed_time_SOURCES = sealed_time.c bare_cipher.c bare_cipher.h burst.c pair.c
sealed_time_LDADD = $(LDADD) $(CRYPTO_LIBS)
tag_bw_SOURCES = tag_bw.c duo.c pair.c
tag_bw_LDADD = $(UCP_LIBS) $(LDADD)
endif

EXTRA_DIST = README.md bench count two.topology with_counters \
    $(wildcard $(srcdir)/benchmark/*.py)
