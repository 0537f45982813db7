# SPDX-License-Identifier: BSD-3-Clause
AM_CPPFLAGS = -I$(top_srcdir)/contrib/simnic
AM_CFLAGS   = $(BASE_CFLAGS)

if HAVE_MLX5DV
noinst_PROGRAMS = nic_test
endif

nic_test_LDADD   = $(MLX5_LIBS) $(VERBS_LIBS) -lpthread
nic_test_SOURCES = datagrams.c dm.c events.c faults.c function.c hardened.c \
	host.c hostile.c late.c main.c memory.c nic_test.h ooo.c operations.c pages.c \
	processes.c rings.c routes.c rules.c

if HAVE_EFA
nic_test_LDADD   += $(EFA_LIBS)
nic_test_SOURCES += efa/efa_test.h efa/errors.c efa/hostile.c efa/node.c \
	efa/operations.c
endif

EXTRA_DIST = efa.topology test_efa.sh \
	test_device.sh test_launcher.sh test_probes.sh test_stock.sh \
	mixed.topology vf.topology
