# SPDX-License-Identifier: BSD-3-Clause

if INSTALL_SIMNIC
pkglib_LTLIBRARIES = libsimnic.la
bin_PROGRAMS       = simnic
else
# -rpath makes libtool build a shared library that it will not install.
noinst_LTLIBRARIES = libsimnic.la
noinst_PROGRAMS    = simnic
shared_anyway      = -rpath $(abs_builddir)
endif

# Never with a sanitizer: the library is preloaded into programs that have none.
AM_CPPFLAGS = -D_GNU_SOURCE
AM_CFLAGS   = $(filter-out -fsanitize%,$(BASE_CFLAGS)) -fvisibility=hidden

libsimnic_la_LDFLAGS = -module -avoid-version $(shared_anyway) -Wl,-z,now
libsimnic_la_LIBADD  = -ldl -lpthread
libsimnic_la_SOURCES = \
	command.c command.h cq.c device.c dma.c event.c fabric.c fabric.h fault.c \
	heap.c heap_node.c hostile.c hostile.h libc.c \
	memory.h mr.c object.c outage.c process.c \
	process.h provider.c qp.c qp_state.c queue.h rc.c report.c route.c route.h rq.c settings.c \
	simnic.h sq.c stop.c tamper.c tap.c topology.c trap.c uar.c uar.h ud.c \
	worker.c wqe.c x86.c convert.c smi.c

simnic_CFLAGS  = $(AM_CFLAGS) -DSIMNIC_LIBRARY_DIR='"$(pkglibdir)"'
simnic_LDADD   = -lpthread
simnic_SOURCES = create.c fabric.c launcher.c topology.c
