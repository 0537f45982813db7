# SPDX-License-Identifier: BSD-3-Clause
ACLOCAL_AMFLAGS = -I config/m4

# One folder a line, each after those that it links with.
SUBDIRS = src
SUBDIRS += src/tools
if BUILD_SIMNIC
SUBDIRS += contrib/simnic
endif
if BUILD_TESTS
SUBDIRS += test/bench
SUBDIRS += test/clients
SUBDIRS += test/common
SUBDIRS += test/fuzz
SUBDIRS += test/gtest
SUBDIRS += test/mpi
SUBDIRS += test/proto
SUBDIRS += test/simnic
SUBDIRS += test/tools
endif

udevrulesdir = $(prefix)/lib/udev/rules.d

dist_doc_DATA       = NEWS packaging/openmpi-mca-params.conf packaging/ucx.conf
dist_man_MANS       = packaging/ccbuf.7
dist_udevrules_DATA = packaging/60-ccbuf.rules

# The folders under contrib and test that have no Makefile.am go in whole.
folders       = $(patsubst %/.,%,$(wildcard $(srcdir)/contrib/*/. $(srcdir)/test/*/.))
plain_folders = $(filter-out $(addprefix $(srcdir)/,$(DIST_SUBDIRS)),$(folders))

EXTRA_DIST = .ci/run .clang-format .clang-tidy LICENSE autogen.sh \
	config/bear.json config/clang-tidy-gtest.yaml config/ruff.toml contrib/dev \
	contrib/environment.txt debian docs packaging/ccbuf.spec $(plain_folders) \
	$(wildcard $(srcdir)/*.md $(srcdir)/test/*/*.sh)

AM_DISTCHECK_CONFIGURE_FLAGS = --with-ucx=$(ucx_prefix) --enable-simnic

# A staged install is not yet where it will be used.
install-data-hook:
	@test -n "$(DESTDIR)" || case "$(udevrulesdir)" in \
	/etc/* | /lib/* | /usr/lib/* | /usr/local/lib/*) ;; \
	*) echo "ccbuf: for users other than root, copy" \
	    "$(udevrulesdir)/60-ccbuf.rules to /etc/udev/rules.d" ;; \
	esac
	@if test -n "$(DESTDIR)"; then :; \
	elif test "$(libdir)/ucx" -ef "$(ucx_moduledir)"; then \
	    echo "ccbuf: UCX finds the module in $(libdir)/ucx"; \
	else \
	    echo "ccbuf: UCX does not search $(libdir)/ucx. Every process needs:"; \
	    echo "export UCX_PLUGIN_PATH=$(libdir)/ucx"; \
	fi

# All but the tests, which take far longer to compile, plus TEST_DIRS.
.PHONY: product
product: config.h
	@for dir in $(filter-out test/%,$(SUBDIRS)) $(TEST_DIRS); do \
	    $(MAKE) $(AM_MAKEFLAGS) -C $$dir || exit; \
	done
