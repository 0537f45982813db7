# SPDX-License-Identifier: BSD-3-Clause
AM_CPPFLAGS = -I$(top_srcdir)/src -I$(top_srcdir)/contrib/simnic $(UCX_CPPFLAGS)
AM_CFLAGS = $(BASE_CFLAGS)

# UCX loads it as a plugin, and the programs link with it as with a GPU's
# driver. libtool builds an uninstalled library as a shared one only with -rpath.
noinst_LTLIBRARIES = libuct_mockgpu.la

libuct_mockgpu_la_CFLAGS = $(AM_CFLAGS)
libuct_mockgpu_la_LDFLAGS = -rpath $(abs_builddir) -version-info 0:0:0 \
	$(UCX_LT_RELEASE) \
	-export-symbols-regex '^(mockgpu_.*|ucs_module_global_init)$$'
libuct_mockgpu_la_LIBADD = $(UCX_LIBS) -ldl -lpthread
libuct_mockgpu_la_SOURCES = \
	../../src/uct/ib/ccbuf/abi/abi.c \
	../../src/uct/ib/ccbuf/abi/library.c \
	mockgpu/device.c \
	mockgpu/device.h \
	mockgpu/iface.c \
	mockgpu/iface.h \
	mockgpu/md.c

noinst_PROGRAMS = nccl_calls nixl_calls ucp_check

AM_LDFLAGS = -no-install
LDADD = libuct_mockgpu.la $(UCP_LIBS) $(UCX_LIBS) -lpthread
common = buffer.c buffer.h ucp_peers.c ucp_peers.h

nccl_calls_SOURCES = nccl_calls.c $(common)
nixl_calls_LDADD = $(LDADD) -ldl
nixl_calls_SOURCES = nixl_agent.c nixl_agent.h nixl_calls.c $(common)
ucp_check_SOURCES = ucp_check.c $(common)

# Its test compiles this itself, as not every MPI has OpenSHMEM.
EXTRA_DIST = shmem_check.c
EXTRA_DIST += io_demo_churn
