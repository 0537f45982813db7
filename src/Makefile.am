# SPDX-License-Identifier: BSD-3-Clause

# UCX finds the module only under this very name, with the .0, and with no
# suffix but its own.
moduledir          = $(libdir)/ucx
module_LTLIBRARIES = libuct_ccbuf.la

libuct_ccbuf_la_SOURCES =
libuct_ccbuf_la_LIBADD  = libccbuf.la
libuct_ccbuf_la_LDFLAGS = $(BASE_CFLAGS) -version-info 0:0:0 $(UCX_LT_RELEASE) \
	-export-symbols-regex '^ucs_module_global_init$$'

# The unit tests link this too
noinst_LTLIBRARIES = libccbuf.la

libccbuf_la_CPPFLAGS = -I$(top_srcdir)/src $(UCX_CPPFLAGS)
libccbuf_la_CFLAGS   = $(BASE_CFLAGS) -fvisibility=hidden
libccbuf_la_LIBADD   = $(UCX_LIBS) $(VERBS_LIBS) $(MLX5_LIBS) $(CRYPTO_LIBS) \
	-ldl -lpthread

libccbuf_la_SOURCES = \
	ucs/memory/copy.h \
	ucs/memory/guard.c \
	ucs/memory/guard.h \
	ucs/memory/range.h \
	ucs/memory/range_tree.c \
	ucs/memory/range_tree.h \
	ucs/memory/region.c \
	ucs/memory/region.h \
	ucs/memory/slab.c \
	ucs/memory/slab.h \
	uct/ib/ccbuf/abi/abi.c \
	uct/ib/ccbuf/abi/abi.h \
	uct/ib/ccbuf/base/bypass.c \
	uct/ib/ccbuf/base/bypass.h \
	uct/ib/ccbuf/base/caps.c \
	uct/ib/ccbuf/base/component.c \
	uct/ib/ccbuf/base/cost.c \
	uct/ib/ccbuf/base/cost.h \
	uct/ib/ccbuf/base/dump.c \
	uct/ib/ccbuf/base/dump.h \
	uct/ib/ccbuf/base/endpoint.c \
	uct/ib/ccbuf/base/hot.c \
	uct/ib/ccbuf/base/iface.c \
	uct/ib/ccbuf/base/iface.h \
	uct/ib/ccbuf/base/inherited.c \
	uct/ib/ccbuf/base/inherited.h \
	uct/ib/ccbuf/base/md.c \
	uct/ib/ccbuf/base/md.h \
	uct/ib/ccbuf/base/memory.c \
	uct/ib/ccbuf/base/netdev.c \
	uct/ib/ccbuf/base/netdev.h \
	uct/ib/ccbuf/base/process.c \
	uct/ib/ccbuf/base/process.h \
	uct/ib/ccbuf/base/report.c \
	uct/ib/ccbuf/base/report.h \
	uct/ib/ccbuf/base/resolve.c \
	uct/ib/ccbuf/base/rkey.c \
	uct/ib/ccbuf/base/rkey.h \
	uct/ib/ccbuf/base/sealing.c \
	uct/ib/ccbuf/base/sealing.h \
	uct/ib/ccbuf/base/settings.c \
	uct/ib/ccbuf/base/settings.h \
	uct/ib/ccbuf/base/tls.c \
	uct/ib/ccbuf/base/transfer.c \
	uct/ib/ccbuf/base/transfer.h \
	uct/ib/ccbuf/hw/addressing.h \
	uct/ib/ccbuf/hw/backend.h \
	uct/ib/ccbuf/hw/barrier.h \
	uct/ib/ccbuf/hw/cq.c \
	uct/ib/ccbuf/hw/device.c \
	uct/ib/ccbuf/hw/device.h \
	uct/ib/ccbuf/hw/device_error.c \
	uct/ib/ccbuf/hw/events.c \
	uct/ib/ccbuf/hw/events.h \
	uct/ib/ccbuf/hw/path.c \
	uct/ib/ccbuf/hw/path.h \
	uct/ib/ccbuf/hw/pool.c \
	uct/ib/ccbuf/hw/pool.h \
	uct/ib/ccbuf/hw/port.c \
	uct/ib/ccbuf/hw/port.h \
	uct/ib/ccbuf/hw/port_addr.h \
	uct/ib/ccbuf/hw/qp.c \
	uct/ib/ccbuf/hw/queue.h \
	uct/ib/ccbuf/hw/queue.inl \
	uct/ib/ccbuf/hw/shmem.c \
	uct/ib/ccbuf/hw/shmem.h \
	uct/ib/ccbuf/hw/thread.c \
	uct/ib/ccbuf/hw/thread.h \
	uct/ib/ccbuf/hw/verbs/verbs_queue.c \
	uct/ib/ccbuf/hw/verbs/verbs_queue.h \
	uct/ib/ccbuf/link/clock.h \
	uct/ib/ccbuf/link/dgram.c \
	uct/ib/ccbuf/link/dgram.h \
	uct/ib/ccbuf/link/dgram.inl \
	uct/ib/ccbuf/link/health.c \
	uct/ib/ccbuf/link/health.h \
	uct/ib/ccbuf/link/hub.c \
	uct/ib/ccbuf/link/hub.h \
	uct/ib/ccbuf/link/keyring.c \
	uct/ib/ccbuf/link/keyring.h \
	uct/ib/ccbuf/link/link.c \
	uct/ib/ccbuf/link/link.h \
	uct/ib/ccbuf/link/list.h \
	uct/ib/ccbuf/link/mpool.h \
	uct/ib/ccbuf/link/paths.c \
	uct/ib/ccbuf/link/paths.h \
	uct/ib/ccbuf/link/sealed.c \
	uct/ib/ccbuf/link/sealed.h \
	uct/ib/ccbuf/link/secret.c \
	uct/ib/ccbuf/link/secret.h \
	uct/ib/ccbuf/link/session.c \
	uct/ib/ccbuf/link/session.h \
	uct/ib/ccbuf/link/timers.c \
	uct/ib/ccbuf/link/timers.h \
	uct/ib/ccbuf/proto/async.c \
	uct/ib/ccbuf/proto/async.h \
	uct/ib/ccbuf/proto/collect.c \
	uct/ib/ccbuf/proto/collect.h \
	uct/ib/ccbuf/proto/conn.c \
	uct/ib/ccbuf/proto/conn.h \
	uct/ib/ccbuf/proto/delivery.c \
	uct/ib/ccbuf/proto/delivery.h \
	uct/ib/ccbuf/proto/describe.c \
	uct/ib/ccbuf/proto/describe.h \
	uct/ib/ccbuf/proto/engine.c \
	uct/ib/ccbuf/proto/engine.h \
	uct/ib/ccbuf/proto/ep.c \
	uct/ib/ccbuf/proto/ep.h \
	uct/ib/ccbuf/proto/fetch.inl \
	uct/ib/ccbuf/proto/inbox.c \
	uct/ib/ccbuf/proto/inbox.h \
	uct/ib/ccbuf/proto/issue.c \
	uct/ib/ccbuf/proto/issue.h \
	uct/ib/ccbuf/proto/lease.c \
	uct/ib/ccbuf/proto/lease.h \
	uct/ib/ccbuf/proto/linger.c \
	uct/ib/ccbuf/proto/linger.h \
	uct/ib/ccbuf/proto/links.inl \
	uct/ib/ccbuf/proto/op.c \
	uct/ib/ccbuf/proto/op.h \
	uct/ib/ccbuf/proto/progress.inl \
	uct/ib/ccbuf/proto/send.c \
	uct/ib/ccbuf/proto/send.h \
	uct/ib/ccbuf/proto/send.inl \
	uct/ib/ccbuf/proto/target.c \
	uct/ib/ccbuf/proto/target.h \
	uct/ib/ccbuf/proto/types.h \
	uct/ib/ccbuf/proto/watchdog.c \
	uct/ib/ccbuf/proto/watchdog.h \
	uct/ib/ccbuf/rc/rc_flow.h \
	uct/ib/ccbuf/rc/rc_link.c \
	uct/ib/ccbuf/rc/rc_link.h \
	uct/ib/ccbuf/rc/rc_link.inl \
	uct/ib/ccbuf/abi/neighbours.c \
	uct/ib/ccbuf/abi/neighbours.h \
	uct/ib/ccbuf/base/open_mpi.c \
	uct/ib/ccbuf/base/open_mpi.h \
	uct/ib/ccbuf/base/role.c \
	uct/ib/ccbuf/base/role.h \
	uct/ib/ccbuf/base/startup.c \
	uct/ib/ccbuf/base/startup.h \
	uct/ib/ccbuf/base/stock.c \
	uct/ib/ccbuf/base/stock.h \
	uct/ib/ccbuf/base/tls.h \
	uct/ib/ccbuf/ud/ud_flow.c \
	uct/ib/ccbuf/ud/ud_flow.h \
	uct/ib/ccbuf/ud/ud_link.c \
	uct/ib/ccbuf/ud/ud_link.h \
	uct/ib/ccbuf/ud/ud_link.inl \
	uct/ib/ccbuf/wire/address.h \
	uct/ib/ccbuf/wire/cipher.c \
	uct/ib/ccbuf/wire/cipher.h \
	uct/ib/ccbuf/wire/control.c \
	uct/ib/ccbuf/wire/control.h \
	uct/ib/ccbuf/wire/dump_socket.h \
	uct/ib/ccbuf/wire/frame.c \
	uct/ib/ccbuf/wire/frame.h \
	uct/ib/ccbuf/wire/handshake.c \
	uct/ib/ccbuf/wire/handshake.h \
	uct/ib/ccbuf/wire/key.c \
	uct/ib/ccbuf/wire/key.h \
	uct/ib/ccbuf/wire/keyfile.c \
	uct/ib/ccbuf/wire/keyfile.h \
	uct/ib/ccbuf/wire/openssl.c \
	uct/ib/ccbuf/wire/openssl.h \
	uct/ib/ccbuf/wire/seal.c \
	uct/ib/ccbuf/wire/seal.h

if HAVE_MLX5DV
libccbuf_la_SOURCES += \
	uct/ib/ccbuf/hw/mlx5/mlx5_queue.c \
	uct/ib/ccbuf/hw/mlx5/mlx5_queue.inl
endif
