# SPDX-License-Identifier: BSD-3-Clause
AC_PREREQ([2.69])
AC_INIT([ccbuf], [0.2.0])
AC_CONFIG_SRCDIR([config/m4/ccbuf_ucx.m4])
AC_CONFIG_AUX_DIR([config/aux])
AC_CONFIG_MACRO_DIR([config/m4])
AC_CONFIG_HEADERS([config.h])

AM_INIT_AUTOMAKE([1.14 foreign subdir-objects tar-ustar -Wall -Wno-portability])
AM_SILENT_RULES([yes])

AC_PROG_CC
AC_PROG_CXX
AM_PROG_AR
LT_INIT([disable-static])

CCBUF_COMPILER_FLAGS
CCBUF_CHECK_UCX
CCBUF_CHECK_VERBS
CCBUF_CHECK_CRYPTO
CCBUF_CHECK_JANSSON
CCBUF_CHECK_TEST_TOOLS
CCBUF_INSTALL_OPTIONS

AC_CONFIG_FILES([
    Makefile
    contrib/simnic/Makefile
    src/Makefile
    src/tools/Makefile
    test/bench/Makefile
    test/clients/Makefile
    test/common/Makefile
    test/fuzz/Makefile
    test/gtest/Makefile
    test/mpi/Makefile
    test/proto/Makefile
    test/simnic/Makefile
    test/tools/Makefile
])
AC_OUTPUT

AC_MSG_NOTICE([UCX $ucx_version in $ucx_prefix; installing in $prefix])
AC_MSG_NOTICE([mlx5 back end: $have_mlx5dv; EFA: $have_efa; libsodium: $have_sodium; intel-ipsec-mb: $have_ipsec_mb; simulated NIC: $enable_simnic])
AS_IF([test "$enable_tests" = yes],
    [AC_MSG_NOTICE([gtest: $have_gtest; Open MPI: $have_openmpi; valgrind: $have_valgrind; sanitizer: $enable_sanitizer])])
