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
AM_CPPFLAGS = -D_GNU_SOURCE -I$(srcdir)
AM_CFLAGS   = $(filter-out -fsanitize%,$(BASE_CFLAGS)) -fvisibility=hidden

libsimnic_la_LDFLAGS = -module -avoid-version $(shared_anyway) -Wl,-z,now
libsimnic_la_LIBADD  = -ldl -lpthread
libsimnic_la_SOURCES = \
	simnic.h \
	core/fabric.c \
	core/fabric.h \
	core/object.c \
	core/process.c \
	core/process.h \
	core/report.c \
	core/settings.c \
	core/stop.c \
	core/topology.c \
	core/worker.c \
	doorbell/trap.c \
	doorbell/uar.c \
	doorbell/uar.h \
	doorbell/x86.c \
	efa/abi.h \
	efa/cq.c \
	efa/device.c \
	efa/efa.h \
	efa/forge.c \
	efa/qp.c \
	efa/ring.c \
	efa/rq.c \
	efa/sq.c \
	efa/srd.c \
	efa/state.h \
	fault/fault.c \
	fault/hostile.c \
	fault/hostile.h \
	fault/outage.c \
	fault/tamper.c \
	fault/tap.c \
	kernel/command.c \
	kernel/command.h \
	kernel/cq.c \
	kernel/device.c \
	kernel/driver.h \
	kernel/event.c \
	kernel/libc.c \
	kernel/qp.c \
	kernel/qp_state.c \
	kernel/queue.h \
	kernel/route.c \
	kernel/route.h \
	kernel/smi.c \
	memory/convert.c \
	memory/dma.c \
	memory/heap.c \
	memory/heap_node.c \
	memory/memory.h \
	memory/mr.c \
	memory/pages.c \
	mlx5/allocator.c \
	mlx5/cq.c \
	mlx5/device.c \
	mlx5/dm.c \
	mlx5/dm.h \
	mlx5/forge.c \
	mlx5/ooo.c \
	mlx5/provider.c \
	mlx5/qp.c \
	mlx5/queue.h \
	mlx5/rc.c \
	mlx5/rq.c \
	mlx5/sq.c \
	mlx5/uar.c \
	mlx5/ud.c \
	mlx5/wqe.c

simnic_CFLAGS  = $(AM_CFLAGS) -DSIMNIC_LIBRARY_DIR='"$(pkglibdir)"'
simnic_LDADD   = -lpthread
simnic_SOURCES = core/fabric.c core/topology.c launcher/create.c \
	launcher/launcher.c
