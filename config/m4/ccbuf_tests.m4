# SPDX-License-Identifier: BSD-3-Clause
#
# CCBUF_CHECK_TEST_TOOLS: finds what only the tests need. Sets GTEST_LIBS,
# MPI_CPPFLAGS and MPI_LIBS, and HAVE_GTEST, HAVE_OPENMPI and HAVE_VALGRIND.
AC_DEFUN([CCBUF_CHECK_TEST_TOOLS], [
AC_ARG_ENABLE([tests],
    [AS_HELP_STRING([--enable-tests],
        [also build the test programs and the simulated NIC])],
    [], [enable_tests=no])
AM_CONDITIONAL([BUILD_TESTS], [test "$enable_tests" = yes])
AS_IF([test "$enable_tests" != yes], [ccbuf_optional_default=no])

CCBUF_OPTIONAL([gtest], [the gtest suite],
    [AC_LANG_PUSH([C++])
     ccbuf_save_CXXFLAGS=$CXXFLAGS
     ccbuf_save_LIBS=$LIBS
     CXXFLAGS="$CXXFLAGS -std=gnu++17"
     LIBS="-lgtest -lpthread $LIBS"
     AC_MSG_CHECKING([for gtest])
     AC_LINK_IFELSE(
        [AC_LANG_PROGRAM([[#include <gtest/gtest.h>]],
            [[testing::InitGoogleTest();]])],
        [have_gtest=yes GTEST_LIBS="-lgtest -lpthread"])
     AC_MSG_RESULT([$have_gtest])
     CXXFLAGS=$ccbuf_save_CXXFLAGS
     LIBS=$ccbuf_save_LIBS
     AC_LANG_POP([C++])])
AC_SUBST([GTEST_LIBS])

CCBUF_OPTIONAL([openmpi], [the MPI test program],
    [AC_PATH_PROG([MPICC], [mpicc])
     AS_IF([test -n "$MPICC" &&
            MPI_CPPFLAGS=$("$MPICC" --showme:compile 2>&AS_MESSAGE_LOG_FD) &&
            MPI_LIBS=$("$MPICC" --showme:link 2>&AS_MESSAGE_LOG_FD)],
        [have_openmpi=yes])])
AC_SUBST([MPI_CPPFLAGS])
AC_SUBST([MPI_LIBS])

CCBUF_OPTIONAL([valgrind], [the instruction-count benchmark],
    [AC_CHECK_HEADER([valgrind/callgrind.h], [have_valgrind=yes])])
])
